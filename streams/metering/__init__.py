"""Starts a worker's telemetry, and takes the measurements that need Kafka or the contracts."""
