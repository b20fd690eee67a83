revision: 1
confirm:
  customer_agrees:
    when: "true"
    message: >-
      Book {command.flights.map(leg, leg.flight_number + " on " + leg.date).join(", ")} in {command.cabin},
      {command.flight_type} from {command.origin} to {command.destination},
      for {command.passengers.map(it, it.first_name + " " + it.last_name + ", born " + it.dob).join("; ")},
      with {command.total_baggages} bags ({command.nonfree_baggages} paid) and insurance: {command.insurance},
      paying {command.payment_methods.map(it, string(it.amount) + " with " + it.payment_id).join(" and ")}?
allow:
  customer: {when: "true"}
