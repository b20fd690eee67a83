"""Kafka's clients, the one transactional loop, and how it waits and stops."""
