tables:
  users: {json: tables/users.json, schema: tables/user.schema.json, shared: true}
  reservations: {json: tables/reservations.json, schema: tables/reservation.schema.json, shared: true}
  flights: {json: tables/flights.json, schema: tables/flight.schema.json, shared: true}
