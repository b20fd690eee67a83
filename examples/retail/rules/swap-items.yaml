description: Each item is swapped for another variant of its product, and the difference is paid or refunded.
include: [items-of-the-order, gift-card-balance]

let:
  counts_match: size(value.item_ids) == size(value.new_item_ids)
  can_be_paired: counts_match && value.item_ids.all(id, order.items.exists(it, it.item_id == id))
  old_ids: "can_be_paired ? value.item_ids : []"
  charge: math.round(100.0 * sum(each.old_id.map(it, it.difference))) / 100.0

each:
  old_id:
    in: old_ids
    index: n
    lookups:
      product: {table: products, key: old.product_id}
    let:
      old: order.items.filter(it, it.item_id == old_id)[0]
      new_id: value.new_item_ids[n]
      is_variant: product != null && new_id in product.variants
      new: product.variants[new_id]
    rules:
      same_item:
        require: new_id != old_id
        message: "{old_id} would be swapped for itself"
      other_product:
        require: is_variant
        message: "{new_id} is not a variant of the same product as {old_id}"
      item_unavailable:
        when: is_variant
        require: new.available
        message: "{new_id} is not available"
    yields:
      difference: new.price - old.price

rules:
  item_counts_differ:
    require: counts_match
    message: item_ids and new_item_ids must be as long as each other
