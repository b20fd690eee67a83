id: exchange-delivered-order-items
version: 1.0.0
owner: customer-care
description: Exchange delivered items for other variants.
waive: [tenant]

structure:
  schema: schema.json
  tools: [exchange_delivered_order_items]

include: [delivered-order, swap-items]

policy: allow-everyone

effect:
  command:
    order_id: value.order_id
    item_ids: value.item_ids
    new_item_ids: value.new_item_ids
    payment_method_id: value.payment_method_id
