revision: 1
confirm:
  customer_agrees:
    when: "true"
    message: >-
      Change {command.reservation_id} to
      {command.flights.map(leg, leg.flight_number + " on " + leg.date).join(", ")} in {command.cabin},
      and settle the difference with {command.payment_id}?
allow:
  customer: {when: "true"}
