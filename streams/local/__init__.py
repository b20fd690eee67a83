"""A real Apache Kafka on this machine, for development, the demo and the tests."""

from fivegate.streams.local.broker import LocalBroker

__all__ = ["LocalBroker"]
