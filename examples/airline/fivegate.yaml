tables:
  users: {json: tables/users.json, schema: tables/user.schema.json, shared: true}
  reservations: {json: tables/reservations.json, schema: tables/reservation.schema.json, shared: true}
  flights: {json: tables/flights.json, schema: tables/flight.schema.json, shared: true}

systems:
  airline:
    adapter: http
    url: ${AIRLINE_URL}/changes
    add: {action_key: "{action_key}", contract: "{contract}"}
    refusal: {message: /error}
    ask:
      url: ${AIRLINE_URL}/changes?action_key={action_key}
      list: /changes
      key: /action_key
