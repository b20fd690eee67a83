"""What has been authorised, sent and settled. Knows a database, and nothing of brokers or adapters' work."""
