id: modify-pending-order-items
version: 1.0.0
owner: customer-care
description: Swap items of a pending order for other variants. This can be done once.
waive: [tenant]

structure:
  schema: schema.json
  tools: [modify_pending_order_items]

include: [pending-order, swap-items]

policy: allow-everyone

effect:
  command:
    order_id: value.order_id
    item_ids: value.item_ids
    new_item_ids: value.new_item_ids
    payment_method_id: value.payment_method_id
