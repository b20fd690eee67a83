revision: 1
confirm:
  customer_agrees:
    when: "true"
    message: >-
      Change the passengers of {command.reservation_id} to
      {command.passengers.map(it, it.first_name + " " + it.last_name + ", born " + it.dob).join("; ")}?
allow:
  customer: {when: "true"}
