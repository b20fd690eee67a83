id: modify-user-address
version: 1.0.0
owner: customer-care
description: Change a customer's default address.
waive: [tenant]

structure:
  schema: schema.json
  tools: [modify_user_address]

lookups:
  user: {table: users, key: value.user_id, missing: unknown_user}

rules:
  other_customer:
    when: user != null
    require: value.user_id == actor
    message: "{value.user_id} is another customer"

policy: allow-everyone

effect:
  command:
    user_id: value.user_id
    address1: value.address1
    address2: value.address2
    city: value.city
    state: value.state
    country: value.country
    zip: value.zip
