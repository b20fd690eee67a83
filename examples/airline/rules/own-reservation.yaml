description: The reservation is the signed-in customer's, and still stands.

lookups:
  reservation: {table: reservations, key: value.reservation_id, missing: unknown_reservation}
  user: {table: users, key: reservation.user_id}

let:
  trip: reservation
  party: size(reservation.passengers)

rules:
  other_customer:
    require: reservation.user_id == actor
    message: "{value.reservation_id} is another customer's"
  already_cancelled:
    require: reservation.?status.orValue("") != "cancelled"
    message: "{value.reservation_id} is already cancelled"
