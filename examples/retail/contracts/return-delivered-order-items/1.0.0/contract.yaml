id: return-delivered-order-items
version: 1.0.0
owner: customer-care
description: Return delivered items for a refund.
waive: [tenant]

structure:
  schema: schema.json
  tools: [return_delivered_order_items]

include: [delivered-order, items-of-the-order, own-payment-method]

rules:
  refund_method:
    when: is_own_method
    require: is_original_method || method.source == "gift_card"
    message: a refund goes to the method that paid, or to a gift card
    field: payment_method_id

policy: allow-everyone

effect:
  command:
    order_id: value.order_id
    item_ids: value.item_ids
    payment_method_id: value.payment_method_id
