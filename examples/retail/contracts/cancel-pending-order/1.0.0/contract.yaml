id: cancel-pending-order
version: 1.0.0
owner: customer-care
description: Cancel an order that has not been processed.
waive: [tenant]

structure:
  schema: schema.json
  tools: [cancel_pending_order]

include: [pending-order]

rules:
  cancel_reason:
    require: value.reason in ["no longer needed", "ordered by mistake"]
    message: an order is cancelled only if it is no longer needed, or was ordered by mistake

policy: allow-everyone

effect:
  command:
    order_id: value.order_id
    reason: value.reason
