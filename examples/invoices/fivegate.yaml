tables:
  vendors:
    csv: tables/vendors.csv
    key: tax_id
    columns: {tax_id: string, account: string, currency: string, blocked: boolean}
  products:
    csv: tables/products.csv
    key: sku
    columns: {sku: string, ledger_account: string, discontinued: boolean}
    shared: true
  clerks:
    csv: tables/clerks.csv
    key: id
    columns: {id: string}

systems:
  erp:
    adapter: http
    url: ${ERP_URL}/invoices
    add: {external_ref: "{action_key}"}
    ask: {url: "${ERP_URL}/invoices?external_ref={action_key}", list: /items}
    oauth:
      url: ${ERP_URL}/token
      client_id: fivegate
      client_secret: ${ERP_SECRET}
    ignore_case: true
