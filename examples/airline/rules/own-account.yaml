description: A call that names a user acts on the signed-in customer's own account.

lookups:
  user: {table: users, key: value.user_id, missing: unknown_user}

rules:
  other_customer:
    when: user != null
    require: value.user_id == actor
    message: "{value.user_id} is another customer"
