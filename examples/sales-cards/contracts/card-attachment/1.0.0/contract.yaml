id: card-attachment
version: 1.0.0
owner: sales-operations
description: A generated card, checked against its own bytes and attached to its CRM action.
risk: medium
follows: follow-up-card

structure:
  schema: schema.json

lookups:
  asset: {table: images, key: payload.receipt.reference, missing: unknown_asset}

rules:
  asset_unfit:
    require: asset.problem == null
    message: "the asset cannot be used: {asset.problem}"
  wrong_digest:
    when: asset.problem == null
    require: asset.digest == payload.receipt.digest
    message: the stored bytes are not those of the receipt
  wrong_type:
    when: asset.problem == null
    require: asset.media_type == "image/png"
    message: the asset is {asset.media_type}, and the CRM takes image/png
  asset_too_large:
    require: asset.size <= 8 * 1024 * 1024
    message: the asset has {asset.size} bytes, and the CRM takes 8 MiB
  wrong_dimensions:
    when: asset.problem == null
    require: >-
      cel.bind(ratio, payload.command.aspect_ratio.split(":"),
      asset.width * int(ratio[1]) == asset.height * int(ratio[0]))
      && 1024 <= asset.width && asset.width <= 4096
    message: >-
      the asset is {asset.width} by {asset.height},
      and must be {payload.command.aspect_ratio} and 1024 to 4096 wide
  wrong_tenant:
    require: asset.tenant == tenant
    message: the asset was made for another tenant
  wrong_intent:
    require: asset.intent == intent
    message: the asset was not made for this intent
  asset_content:
    require: asset.objection == null
    message: "the content policy objects: {asset.objection}"

policy: card-attachment

effect:
  system: crm
  # The prompt stays behind. Its digest ties the card to the intent that made it.
  command:
    account: payload.command.account
    action: payload.command.action
    action_version: payload.command.action_version
    asset: asset.reference
    digest: asset.digest
    media_type: asset.media_type
    preset: payload.command.preset
    preset_version: payload.command.preset_version
    prompt_digest: payload.command.prompt_digest
