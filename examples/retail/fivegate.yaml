tables:
  users: {json: tables/users.json, schema: tables/user.schema.json, shared: true}
  orders: {json: tables/orders.json, schema: tables/order.schema.json, shared: true}
  products: {json: tables/products.json, schema: tables/product.schema.json, shared: true}
