id: invoice
version: 1.0.0
owner: accounts-payable
description: A vendor's invoice, extracted by a model from its pages. Amounts are in minor units.
risk: high

structure:
  schema: schema.json

locales: [en-GB, de-DE, fr-FR, fa-IR]

claims:
  vendor: {sources: [invoice], labels: [tax id]}
  number: {sources: [invoice], labels: [invoice]}
  currency: {sources: [invoice], as: currency}
  tax: {sources: [invoice], amount: {scale: 2}, labels: [tax], not_labels: [tax id]}
  total: {sources: [invoice], amount: {scale: 2}, labels: [total], not_labels: [sub total]}
  lines[*].sku: {sources: [invoice], together: line}
  lines[*].quantity: {sources: [invoice], together: line}
  lines[*].unit_price: {sources: [invoice], together: line, amount: {scale: 2}}
  lines[*].amount: {sources: [invoice], together: line, amount: {scale: 2}}

lookups:
  vendor: {table: vendors, key: value.vendor, missing: unknown_vendor}

each:
  line:
    in: lines
    lookups:
      product: {table: products, key: line.sku, missing: unknown_product}
    rules:
      product_discontinued:
        require: "!product.discontinued"
        message: "{product.sku} is discontinued"
      line_mismatch:
        require: line.amount == line.quantity * line.unit_price
        message: "{line.quantity} times {line.unit_price} is not {line.amount}"
    yields:
      sku: product.sku
      ledger_account: product.ledger_account
      quantity: line.quantity
      amount: line.amount

rules:
  vendor_blocked:
    require: "!vendor.blocked"
    message: "{vendor.account} is blocked"
  currency_mismatch:
    require: value.currency == vendor.currency
    message: the invoice is in {value.currency}, but {vendor.account} bills in {vendor.currency}
  total_mismatch:
    require: value.total == sum(value.lines.map(line, line.amount)) + value.tax
    message: >-
      the lines and tax add up to {sum(value.lines.map(line, line.amount)) + value.tax}, not {value.total}

policy: invoices

effect:
  system: erp
  # The ERP does not tell inv-7 from INV-7.
  unique: [vendor.account, value.number.upperAscii()]
  command:
    company: tenant
    vendor: vendor.account
    number: value.number
    currency: value.currency
    lines: each.line
    tax: value.tax
    total: value.total
