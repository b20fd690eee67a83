id: modify-pending-order-payment
version: 1.0.0
owner: customer-care
description: Pay a pending order with another method.
waive: [tenant]

structure:
  schema: schema.json
  tools: [modify_pending_order_payment]

include: [pending-order, gift-card-balance]

let:
  charge: "size(payments) > 0 ? payments[0].amount : 0.0"

rules:
  same_payment:
    when: is_own_method
    require: "!is_original_method"
    message: "{value.order_id} was paid with {value.payment_method_id}"
    field: payment_method_id
  payment_not_single:
    require: size(order.payment_history) == 1 && size(payments) == 1
    message: only an order with a single payment can be paid another way

policy: allow-everyone

effect:
  command:
    order_id: value.order_id
    payment_method_id: value.payment_method_id
