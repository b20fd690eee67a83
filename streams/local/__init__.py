"""A real Apache Kafka on this machine, for development, the demo and the tests."""
