revision: 1
confirm:
  customer_agrees:
    when: "true"
    message: Cancel the whole of reservation {command.reservation_id}?
allow:
  customer: {when: "true"}
