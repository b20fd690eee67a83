from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from confluent_kafka import KafkaError

from fivegate.reconcile.horizon import Horizon
from fivegate.schemas.errors import Unavailable


def test_a_horizon_that_kafka_refuses_is_an_outage():
    producer = Mock(produce=lambda *given: given[-1](KafkaError(KafkaError._MSG_TIMED_OUT), None))
    horizon = Horizon(Mock(producer=lambda **_: producer), "topic")
    with pytest.raises(Unavailable, match="timed out"):
        horizon.extend("erp", [SimpleNamespace(read_partition=0, read_offset=1)])
