description: The call names items that the order has, and no more of each than it has.
include: [own-order]

let:
  surplus: >
    value.item_ids.filter(id,
      size(value.item_ids.filter(it, it == id)) > size(order.items.filter(it, it.item_id == id)))

rules:
  no_items:
    require: size(value.item_ids) > 0
    message: the call names no item
  item_not_in_order:
    require: size(surplus) == 0
    message: "{value.order_id} has fewer of {surplus[0]} than the call names"
