id: book-reservation
version: 1.0.0
owner: customer-care
description: Book a new trip.
waive: [tenant]

structure:
  schema: schema.json
  tools: [book_reservation]
  # Agents copy a leg's price or airports along with it. The command leaves those out.
  intended: ["#/properties/flights/items"]

include: [own-account, itinerary, bag-allowance]

let:
  trip: value
  party: size(value.passengers)
  held_legs: "[]"
  insurance_fee: 'value.insurance == "yes" ? 30 : 0'
  price: (fare + insurance_fee) * party + bag_fee * value.nonfree_baggages
  paid: sum(each.payment.map(it, it.amount))
  overdrawn: >
    each.payment.filter(one,
      one.source in ["gift_card", "certificate"]
      && sum(each.payment.filter(it, it.id == one.id).map(it, it.amount)) > user.payment_methods[one.id].amount)

each:
  payment:
    in: payment_methods
    rules:
      unknown_payment:
        require: payment.payment_id in user.payment_methods
        message: "{payment.payment_id} is not one of the customer's payment methods"
    yields:
      id: payment.payment_id
      amount: payment.amount
      source: user.payment_methods[payment.payment_id].source

rules:
  party_size:
    require: party >= 1 && party <= 5
    message: a reservation has 1 to 5 passengers
  payment_mix:
    require: >
      size(each.payment.filter(it, it.source == "certificate")) <= 1
      && size(each.payment.filter(it, it.source == "credit_card")) <= 1
      && size(each.payment.filter(it, it.source == "gift_card")) <= 3
    message: a reservation takes at most one certificate, one credit card and three gift cards
    field: payment_methods
  balance_too_low:
    require: size(overdrawn) == 0
    message: "{overdrawn[0].id} holds less than it is asked for"
    field: payment_methods
  payment_total:
    require: paid == price
    message: "the payments add up to {paid}, and the price is {price}"
    field: payment_methods

policy: booking

effect:
  system: airline
  entity: '["user", value.user_id]'
  command:
    user_id: value.user_id
    origin: value.origin
    destination: value.destination
    flight_type: value.flight_type
    cabin: value.cabin
    flights: legs
    passengers: value.passengers
    payment_methods: value.payment_methods
    total_baggages: value.total_baggages
    nonfree_baggages: value.nonfree_baggages
    insurance: value.insurance
