id: card-refund
version: 1.0.0
owner: customer-care
description: A refund to the customer's card, proposed by a support agent's assistant as a tool call.
risk: high

structure:
  schema: schema.json
  tools: [refund_order]

lookups:
  order: {table: orders, key: payload.order, missing: unknown_order}

rules:
  # The application, and not the model, says whose ticket this is.
  wrong_customer:
    require: order.customer == context.customer
    message: "{order.id} is another customer's"
  not_refundable:
    require: order.status == "delivered"
    message: "{order.id} is {order.status}"
  currency_mismatch:
    require: payload.currency == order.currency
    message: "{order.id} was paid in {order.currency}"
  over_order_total:
    require: payload.amount_minor <= order.total_minor
    message: "{payload.amount_minor} is more than the order's total of {order.total_minor}"

policy: card-refunds

effect:
  system: payments
  command: {charge: '"ch_" + order.id', amount: payload.amount_minor}
  # One refund of an order for each ticket, even if a retry changes the amount or the reason.
  unique: [context.ticket, order.id]
  budgets:
    customer-daily:
      scope: order.customer
      amount: command.amount
      limit: 50000
      period: day
      time_zone: Europe/Berlin
    order-total:
      scope: order.id
      amount: command.amount
      limit: order.total_minor
      period: lifetime
