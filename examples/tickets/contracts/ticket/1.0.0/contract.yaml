id: ticket
version: 1.0.0
owner: support-tools
description: Puts a support ticket in a queue, from a topic of raw OpenAI responses.
waive: [tenant, actor, intent]
structure: {schema: schema.json}
rules:
  outage_not_urgent: {when: value.queue == "outage", require: value.priority == "urgent", field: priority, message: an outage is always urgent}
policy: allow-everyone
