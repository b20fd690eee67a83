# What each provider's structured output enforces, from its documents. None was checked against a live API.
# A keyword that the sources do not confirm is left out, and so is left to the gate.

openai:
  as_of: 2026-08-23
  sources:
    - OpenAI's Structured Outputs guide, through public copies
  sent_as: response_format.json_schema.schema or text.format.schema, with strict set to true
  caveats:
    - Fine-tuned models take no bounds, patterns or formats.
  keywords: [minimum, maximum, exclusiveMinimum, exclusiveMaximum, multipleOf, pattern, minItems, maxItems]
  formats: [date-time, date, time, duration, email, hostname, ipv4, ipv6, uuid]
  enum_kinds: [string, number, integer, boolean]
  newlines_in_enums: false
  closed_objects: true
  optional_fields: false
  object_root: true
  recursion: any
  limits:
    properties: 5000
    levels: 10
    characters: 120000
    enum_values: 1000
    characters_in_long_enum: 15000

anthropic:
  as_of: 2026-12-31
  sources:
    - Anthropic's page on structured outputs, in a stored copy of late 2026
    - its limits, through public quotations
  sent_as: output_config.format.schema
  sent_as_tool: a tool's input_schema with strict set to true
  caveats:
    - The letter case of an enum's values is not guaranteed. The gate checks it.
    - The limits count all the schemas of one request together, and an unpublished one caps the grammar's size.
  keywords: [pattern, minItems]
  largest_min_items: 1
  formats: [date-time, date, time, duration, email, hostname, ipv4, ipv6, uuid, uri]
  enum_kinds: [string, number, integer, boolean]
  closed_objects: true
  optional_fields: true
  object_root: false
  recursion: none
  limits:
    optional_properties: 24
    union_properties: 16

gemini:
  as_of: 2026-12-31
  sources:
    - the field documentation of google-genai 3.12.0
    - Google's guide to structured output, through public copies
  sent_as: generationConfig.responseJsonSchema
  caveats:
    - Large or deep schemas may be refused. No limits are published.
  keywords: [minimum, maximum, minItems, maxItems, prefixItems]
  formats: [date-time, date, time]
  enum_kinds: [string, number, integer]
  closed_objects: false
  optional_fields: true
  object_root: false
  recursion: optional
  limits: {}

bedrock:
  as_of: 2026-05-19
  sources:
    - pydantic-ai's findings against Claude Sonnet 4.5
    - the Amazon Bedrock user guide's page on structured outputs, through public copies
  sent_as: outputConfig.textFormat.structure.jsonSchema.schema, as a string
  caveats:
    - Claude models are reported to have Anthropic's limits here too.
  keywords: [minItems]
  largest_min_items: 1
  formats: [date-time, date, time, duration, email, hostname, ipv4, ipv6, uuid, uri]
  enum_kinds: [string, number, integer, boolean]
  closed_objects: true
  optional_fields: true
  object_root: false
  recursion: none
  limits: {}
