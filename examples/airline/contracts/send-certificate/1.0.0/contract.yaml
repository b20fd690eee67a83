id: send-certificate
version: 1.0.0
owner: customer-care
description: Compensate a customer for a cancelled or delayed flight.
waive: [tenant]

structure:
  schema: schema.json
  tools: [send_certificate]

include: [own-account, leg-status]

lookups:
  reservations: {table: reservations, keys: user.reservations}

let:
  covered: >
    reservations.filter(trip, trip != null && (
      user.membership in ["silver", "gold"] || trip.insurance == "yes" || trip.cabin == "business"))
  cancelled: covered.filter(trip, trip.flights.exists(leg, leg in cancelled_legs))
  delayed: covered.filter(trip, trip.flights.exists(leg, leg in delayed_legs))
  amounts: cancelled.map(trip, 100 * size(trip.passengers)) + delayed.map(trip, 50 * size(trip.passengers))

rules:
  certificate_groundless:
    require: size(amounts) > 0
    message: none of the customer's reservations gives grounds for a certificate
  certificate_amount:
    when: size(amounts) > 0
    require: value.amount in amounts
    message: "the customer's reservations give grounds only for one of {amounts}"

policy: allow-everyone

effect:
  system: airline
  entity: '["user", value.user_id]'
  command:
    user_id: value.user_id
    amount: value.amount
