description: The payment method is one of the customer's.
include: [own-order]

lookups:
  user: {table: users, key: order.user_id}

let:
  is_own_method: user != null && value.payment_method_id in user.payment_methods
  method: user.payment_methods[value.payment_method_id]
  payments: order.payment_history.filter(it, it.transaction_type == "payment")
  is_original_method: size(payments) > 0 && payments[0].payment_method_id == value.payment_method_id

rules:
  unknown_payment:
    when: user != null
    require: value.payment_method_id in user.payment_methods
    message: "{value.payment_method_id} is not one of the customer's payment methods"
