id: update-reservation-flights
version: 1.0.0
owner: customer-care
description: Change a reservation's flights or its cabin.
waive: [tenant]

structure:
  schema: schema.json
  tools: [update_reservation_flights]
  # Agents copy a leg's price or airports along with it. The command leaves those out.
  intended: ["#/properties/flights/items"]

include: [own-reservation, leg-status, itinerary, pay-for-change]

let:
  reservations: "[reservation]"
  held_legs: reservation.flights
  dropped_legs: >
    held_legs.filter(old, !each.leg.exists(it, it.flight_number == old.flight_number && it.date == old.date))
  charge: (fare - sum(held_legs.map(leg, leg.price))) * party

rules:
  basic_economy_changed:
    when: reservation.cabin == "basic_economy"
    require: size(dropped_legs) == 0 && size(value.flights) == size(held_legs)
    message: the flights of a basic economy reservation cannot be changed, though its cabin can
    field: flights
  flown_leg_changed:
    when: size(flown_legs) > 0
    require: value.cabin == reservation.cabin && !flown_legs.exists(leg, leg in dropped_legs)
    message: "{flown_legs[0].flight_number} has been flown, so it stays, and so does the cabin"
    field: flights

policy: flights

effect:
  system: airline
  entity: '["reservation", value.reservation_id]'
  sets_state: true
  command:
    reservation_id: value.reservation_id
    cabin: value.cabin
    flights: legs
    payment_id: value.payment_id
