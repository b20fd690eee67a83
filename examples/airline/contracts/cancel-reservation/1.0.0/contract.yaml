id: cancel-reservation
version: 1.0.0
owner: customer-care
description: Cancel a whole reservation.
waive: [tenant]

structure:
  schema: schema.json
  tools: [cancel_reservation]

include: [own-reservation, leg-status]

let:
  reservations: "[reservation]"
  is_just_booked: now <= timestamp(reservation.created_at + "-05:00") + duration("24h")

rules:
  cancel_after_flying:
    require: size(flown_legs) == 0
    message: "{flown_legs[0].flight_number} has been flown, so the trip cannot be cancelled"
  cancel_not_allowed:
    require: >
      is_just_booked
      || size(cancelled_legs) > 0
      || reservation.cabin == "business"
      || reservation.insurance == "yes"
    message: after 24 hours, only a trip in business, with insurance or with a cancelled flight can be cancelled

policy: cancelling

effect:
  system: airline
  entity: '["reservation", value.reservation_id]'
  command:
    reservation_id: value.reservation_id
