description: What has become of the legs that are booked. The contract names the `reservations`.

each:
  booked:
    in: reservations[*].flights
    lookups:
      flight: {table: flights, key: booked.flight_number}
    yields:
      leg: booked
      status: 'flight != null && booked.date in flight.dates ? flight.dates[booked.date].status : "unknown"'

let:
  flown_legs: each.booked.filter(it, it.status in ["flying", "landed"]).map(it, it.leg)
  cancelled_legs: each.booked.filter(it, it.status == "cancelled").map(it, it.leg)
  delayed_legs: each.booked.filter(it, it.status == "delayed").map(it, it.leg)
