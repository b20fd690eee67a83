description: A gift card covers what is charged to it. The contract names the `charge`.
include: [own-payment-method]

rules:
  balance_too_low:
    when: is_own_method && method.source == "gift_card"
    require: charge <= method.balance
    message: "{value.payment_method_id} holds less than the charge of {charge}"
    field: payment_method_id
