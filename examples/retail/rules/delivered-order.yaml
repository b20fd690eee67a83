description: The order has arrived, and no return or exchange has been asked for.
include: [own-order]

rules:
  not_delivered:
    require: order.status == "delivered"
    message: "{value.order_id} is {order.status}"
