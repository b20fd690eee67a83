# yaml-language-server: $schema=../../../.schemas/contract.json
id: ticket
version: 1.0.0
owner: support
description: What a customer asks for, read by a model from their message.

# Gate 1: the model finished, and its output fits the schema.
structure:
  schema: schema.json

# Gate 2: what it says is true of your data.
lookups:
  order: {table: orders, key: value.order, missing: unknown_order}
rules:
  order_cancelled:
    require: order.status != "cancelled"
    message: "{order.id} was cancelled"

# Gate 3: each claim cites a source, and its value stands there unless it is a judgement.
claims:
  order: {sources: [message]}
  action: {sources: [message], value_in_source: false}

# Gate 4: the actor may have this done. See policies/support.yaml.
policy: support

# Gate 5: it is done once for each intent.
effect:
  command:
    order: order.id
    action: value.action
