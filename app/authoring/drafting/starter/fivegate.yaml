# yaml-language-server: $schema=.schemas/fivegate.json

# With no servers here, `fivegate run` starts a local broker.
# kafka:
#   servers: ${KAFKA_SERVERS}

# What rules can look up. Each row belongs to the tenant in its `tenant` column.
tables:
  orders:
    csv: tables/orders.csv
    key: id
    columns: {id: string, status: string}
