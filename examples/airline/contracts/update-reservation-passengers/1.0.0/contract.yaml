id: update-reservation-passengers
version: 1.0.0
owner: customer-care
description: Replace the passengers of a reservation.
waive: [tenant]

structure:
  schema: schema.json
  tools: [update_reservation_passengers]

include: [own-reservation]

rules:
  party_size_changed:
    require: size(value.passengers) == party
    message: "the reservation is for {party}, and that number cannot change"

policy: passengers

effect:
  system: airline
  entity: '["reservation", value.reservation_id]'
  sets_state: true
  command:
    reservation_id: value.reservation_id
    passengers: value.passengers
