description: The order is the signed-in customer's.

lookups:
  order: {table: orders, key: value.order_id, missing: unknown_order}

rules:
  other_customer:
    require: order.user_id == actor
    message: "{value.order_id} is another customer's"
