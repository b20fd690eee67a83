tables:
  orders:
    database: ${SHOP_DATABASE}
    query: SELECT tenant, id, customer, status, total_minor, currency FROM orders
    key: id
    columns: {id: string, customer: string, status: string, total_minor: integer, currency: string}
  staff:
    csv: tables/staff.csv
    key: id
    columns: {id: string, role: string, refund_limit_minor: integer}

systems:
  shop:
    adapter: sql
    database: ${SHOP_DATABASE}
    # SQLite has one writer at a time.
    concurrency: 4
    statements:
      # The shop has the last word: it may have refunded the order itself, or changed its state.
      - >-
        UPDATE orders SET refunded_minor = refunded_minor + :command.amount_minor
        WHERE tenant = :tenant AND id = :command.order AND status = 'delivered'
        AND refunded_minor + :command.amount_minor <= total_minor
      - >-
        INSERT INTO refunds (action_key, tenant, order_id, amount_minor, currency, reason)
        VALUES (:action_key, :tenant, :command.order, :command.amount_minor, :command.currency, :command.reason)
        RETURNING id
    ask: >-
      SELECT id, order_id AS "order", amount_minor, currency, reason FROM refunds WHERE action_key = :action_key
    # The column action_key is unique, so sending again is safe.
    idempotency: {honoured_for: 365d}
  payments:
    adapter: http
    url: ${PAYMENTS_URL}/v1/refunds
    token: ${PAYMENTS_KEY}
    headers: {Content-Type: application/x-www-form-urlencoded}
    add: {metadata: {action_key: "{action_key}"}}
    idempotency: {honoured_for: 24h}
    statuses: {refused: [402]}
    status: {done: [succeeded], refused: [failed, canceled], pending: [pending, requires_action]}
    refusal: {message: [/error/message, /failure_reason]}
    # Refunds cannot be searched by metadata, so this reads all those of the charge.
    ask:
      url: ${PAYMENTS_URL}/v1/refunds?charge={command.charge}&limit=100
      list: /data
      key: /metadata/action_key
      pages: {parameter: starting_after, more: /has_more}
