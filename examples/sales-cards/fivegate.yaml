objects:
  content_policy: not-blank

tables:
  images: {objects: true}
  accounts:
    csv: tables/accounts.csv
    key: id
    columns: {id: string, owner: string}
  staff:
    csv: tables/staff.csv
    key: id
    columns: {id: string, role: string}
  presets:
    csv: tables/presets.csv
    key: [id, version]
    columns: {id: string, version: integer, status: string, prompt: string}
    shared: true
  prices:
    csv: tables/prices.csv
    key: quality
    columns:
      quality: string
      list: string
      estimate: integer
      per_image: integer
      per_text_token: integer
      per_image_token: integer
      per_output_token: integer
    shared: true

systems:
  generator:
    adapter: local-images
    concurrency: 2
    timeout: 30s
  crm:
    adapter: http
    token: ${CRM_TOKEN}
    method: PUT
    url: ${CRM_URL}/tenants/{tenant}/actions/{command.action}/card
    # The CRM answers 412 if the action has moved on, which is `superseded`.
    headers: {If-Match: '"{command.action_version}"'}
    add: {action_key: "{action_key}"}
    ask:
      url: ${CRM_URL}/tenants/{tenant}/attachments/{action_key}
