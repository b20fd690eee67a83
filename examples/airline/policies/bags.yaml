revision: 1
confirm:
  customer_agrees:
    when: "true"
    message: >-
      Set the bags of {command.reservation_id} to {command.total_baggages},
      of which {command.nonfree_baggages} are paid for with {command.payment_id}?
allow:
  customer: {when: "true"}
