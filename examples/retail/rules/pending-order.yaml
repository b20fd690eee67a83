description: The order can still be changed. Once its items have been, it no longer can.
include: [own-order]

rules:
  not_pending:
    require: order.status == "pending"
    message: "{value.order_id} is {order.status}"
