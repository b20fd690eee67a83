description: >
  The call's flights are on sale, connect, and go where the trip goes.
  The contract names the `trip`, its `party`, and the `held_legs` that are booked already.

lookups:
  route: {table: flights, keys: "value.flights.map(leg, leg.flight_number)"}

let:
  route_is_known: route.all(flight, flight != null)
  times_are_known: each.leg.all(leg, leg.is_scheduled)
  fare: sum(each.leg.map(leg, leg.price))
  legs: 'each.leg.map(leg, {"flight_number": leg.flight_number, "date": leg.date})'

each:
  leg:
    in: flights
    index: n
    let:
      flight: route[n]
      is_scheduled: flight != null && leg.date in flight.dates
      day: flight.dates[leg.date]
      is_on_sale: is_scheduled && day.status == "available"
      held: held_legs.filter(it, it.flight_number == leg.flight_number && it.date == leg.date)
      # A leg that is kept keeps its seats and its price. Any other is bought.
      is_kept: size(held) > 0 && value.cabin == trip.cabin
    rules:
      flight_unavailable:
        when: "!is_kept"
        require: is_on_sale
        message: "{leg.flight_number} is not on sale for {leg.date}"
        field: flight_number
      too_few_seats:
        when: "!is_kept && is_on_sale"
        require: day.available_seats[value.cabin] >= party
        message: "{leg.flight_number} has {day.available_seats[value.cabin]} {value.cabin} seats, for a party of {party}"
        field: flight_number
      legs_disconnected:
        when: n > 0 && route_is_known
        require: flight.origin == route[n - 1].destination
        message: "{leg.flight_number} leaves from {flight.origin}, but the leg before lands at {route[n - 1].destination}"
    yields:
      flight_number: leg.flight_number
      date: leg.date
      price: "is_kept ? held[0].price : day.prices[value.cabin]"
      is_held: size(held) > 0
      is_scheduled: is_scheduled

  onward:
    in: flights
    index: n
    let:
      before: each.leg[n - 1]
      arrival: route[n - 1].scheduled_arrival_time_est
      lands: >
        timestamp(before.date + "T" + arrival.replace("+1", "") + "-05:00")
        + duration(arrival.endsWith("+1") ? "24h" : "0h")
      leaves: timestamp(onward.date + "T" + route[n].scheduled_departure_time_est + "-05:00")
    rules:
      legs_overlap:
        # Two neighbours that are both booked already are left as they are.
        when: n > 0 && times_are_known && !(before.is_held && each.leg[n].is_held)
        require: leaves >= lands
        message: "{onward.flight_number} on {onward.date} leaves before {before.flight_number} lands"

rules:
  wrong_route:
    when: route_is_known
    require: >
      size(route) > 0
      && route[0].origin == trip.origin
      && route.exists(flight, flight.destination == trip.destination)
      && route[size(route) - 1].destination == (trip.flight_type == "one_way" ? trip.destination : trip.origin)
    message: "the flights do not make a {trip.flight_type} from {trip.origin} to {trip.destination}"
