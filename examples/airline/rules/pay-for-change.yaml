description: A change is paid with one method of the customer's. The contract names the `charge`.

let:
  is_own_method: user != null && value.payment_id in user.payment_methods
  method: user.payment_methods[value.payment_id]

rules:
  unknown_payment:
    when: user != null
    require: value.payment_id in user.payment_methods
    message: "{value.payment_id} is not one of the customer's payment methods"
  certificate_for_change:
    when: is_own_method
    require: method.source != "certificate"
    message: a certificate pays only for a new reservation
    field: payment_id
  balance_too_low:
    when: is_own_method && method.source == "gift_card"
    require: charge <= method.amount
    message: "{value.payment_id} holds less than the charge of {charge}"
    field: payment_id
