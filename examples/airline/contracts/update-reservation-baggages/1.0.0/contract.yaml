id: update-reservation-baggages
version: 1.0.0
owner: customer-care
description: Add checked bags to a reservation.
waive: [tenant]

structure:
  schema: schema.json
  tools: [update_reservation_baggages]

include: [own-reservation, bag-allowance, pay-for-change]

let:
  charge: bag_fee * math.greatest(value.nonfree_baggages - reservation.nonfree_baggages, 0)

rules:
  bags_removed:
    require: value.total_baggages >= reservation.total_baggages
    message: "bags can only be added, and the reservation has {reservation.total_baggages}"

policy: bags

effect:
  system: airline
  entity: '["reservation", value.reservation_id]'
  sets_state: true
  command:
    reservation_id: value.reservation_id
    total_baggages: value.total_baggages
    nonfree_baggages: value.nonfree_baggages
    payment_id: value.payment_id
