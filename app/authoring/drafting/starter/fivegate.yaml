# yaml-language-server: $schema=.schemas/fivegate.json

# With no servers here, `fivegate run` starts a local broker.
# kafka:
#   servers: ${KAFKA_SERVERS}

# A settled record's content is erased after this long. Its keys, digests and amounts stay.
retention: 90d

# What rules can look up. Each row belongs to the tenant in its `tenant` column.
tables:
  orders:
    csv: tables/orders.csv
    key: id
    columns: {id: string, status: string}
