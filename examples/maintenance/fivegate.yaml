tables:
  sites:
    csv: tables/sites.csv
    key: id
    columns: {id: string, timezone: string, opens_hour: integer, closes_hour: integer, currency: string}
  assets:
    csv: tables/assets.csv
    key: id
    columns: {id: string, site: string, kind: string, revision: integer, status: string}
  procedures:
    csv: tables/procedures.csv
    key: id
    columns: {id: string, kind: string, min_revision: integer, max_revision: integer}
  actors:
    csv: tables/actors.csv
    key: id
    columns: {id: string, role: string, site: string, approval_limit_minor: integer}
  delegations:
    csv: tables/delegations.csv
    key: [actor, subject]
    columns: {actor: string, subject: string}

systems:
  cmms:
    adapter: http
    url: ${CMMS_URL}/work-orders
    add: {external_ref: "{action_key}"}
    ask: {url: "${CMMS_URL}/work-orders?external_ref={action_key}"}
    concurrency: 64
