id: follow-up-card
version: 1.0.0
owner: sales-operations
description: A follow-up action, extracted by a model from a call's transcript, and an image card for it.
risk: medium

structure:
  schema: schema.json
  tools: [follow_up]
  repairs: [fence]

claims:
  action: {sources: [transcript], max_age: 30d, value_in_source: false}
  due: {sources: [transcript], max_age: 30d, value_in_source: false}

lookups:
  account: {table: accounts, key: context.account, missing: unknown_account}
  preset: {table: presets, key: [context.preset, context.preset_version], missing: unknown_preset}
  tariff: {table: prices, key: context.quality, missing: unknown_quality}
  upload:
    table: images
    when: has(context.upload) && context.upload != null
    key: context.upload.reference
    missing: unknown_upload

rules:
  unquoted:
    require: payload.action.quote != null && payload.due.quote != null
    message: the action and its date must each quote the transcript
  due_past:
    require: value.due >= localDate(now, "UTC")
    message: the action was due on {value.due}
  no_crm_action:
    require: >-
      has(context.action) && type(context.action) == string
      && has(context.action_version) && type(context.action_version) == int
    message: the context must name the CRM action and its version
  preset_retired:
    require: preset.status == "active"
    message: "{preset.id} version {preset.version} is {preset.status}"
  unknown_aspect_ratio:
    require: has(context.aspect_ratio) && context.aspect_ratio in ["1:1", "4:3", "16:9"]
    message: the aspect ratio must be 1:1, 4:3 or 16:9
  upload_changed:
    when: upload != null
    require: upload.problem == null && upload.digest == context.upload.digest
    message: "{upload.reference} is not the image that was uploaded"
  not_an_upload:
    when: upload != null
    require: upload.intent == null
    message: "{upload.reference} is a generated asset"
  upload_content:
    when: upload != null
    require: upload.objection == null
    message: "the content policy objects: {upload.objection}"

policy: follow-up-card

effect:
  system: generator
  # No quote and no part of the transcript goes further than this contract's trail.
  command:
    tenant: tenant
    account: account.id
    action: context.action
    action_version: context.action_version
    upload: >-
      upload == null ? null : dyn({"reference": upload.reference, "digest": upload.digest})
    preset: preset.id
    preset_version: preset.version
    prompt: >-
      preset.prompt.format([strings.quote(value.action), strings.quote("Account " + account.id),
      strings.quote("Due " + value.due), context.?direction.orValue("")]).trim()
    prompt_digest: >-
      sha256(preset.prompt.format([strings.quote(value.action), strings.quote("Account " + account.id),
      strings.quote("Due " + value.due), context.?direction.orValue("")]).trim())
    quality: tariff.quality
    aspect_ratio: context.aspect_ratio
  # An edit after the first image was paid for is a second image, and is paid for too.
  edits: further
  budgets:
    # In millionths of a dollar.
    images:
      period: month
      amount: tariff.estimate
      price: tariff
      actual: >-
        has(usage.output_tokens)
        ? usage.text_tokens * price.per_text_token + usage.image_tokens * price.per_image_token
          + usage.output_tokens * price.per_output_token
        : usage.images * price.per_image
  then: card-attachment@1.0.0
