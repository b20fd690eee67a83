id: modify-pending-order-address
version: 1.0.0
owner: customer-care
description: Send a pending order to another address.
waive: [tenant]

structure:
  schema: schema.json
  tools: [modify_pending_order_address]

include: [pending-order]

policy: allow-everyone

effect:
  command:
    order_id: value.order_id
    address1: value.address1
    address2: value.address2
    city: value.city
    state: value.state
    country: value.country
    zip: value.zip
