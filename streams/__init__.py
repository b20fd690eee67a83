"""Kafka: the transactional loop, topics, published definitions and keys."""
