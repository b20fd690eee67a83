"""The properties and tokens that clients get. None is started here; `test_managed.py` signs in."""

import sys
import time
from base64 import urlsafe_b64decode

import pytest

from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.streams.kafka import msk_iam

from support.managed import sign_in_as

LOCAL = {"bootstrap.servers": "127.0.0.1:9098", "sasl.mechanisms": "AWS_MSK_IAM"}


@pytest.mark.parametrize(
    ("servers", "region"),
    [
        ("boot-abc123.c3.kafka-serverless.us-east-2.amazonaws.com:9098", "us-east-2"),
        (
            "b-1.kafka.x1y2.c2.kafka.ap-south-1.amazonaws.com:9098,b-2.kafka.x1y2.c2.kafka.ap-south-1",
            "ap-south-1",
        ),
        ("b-1.gates.x1y2.c2.kafka.cn-north-1.amazonaws.com.cn:9098", "cn-north-1"),
        ("kafka.internal:9098", "eu-west-1"),
    ],
)
def test_a_token_is_for_the_brokers_region_and_expires_in_seconds(monkeypatch, servers, region):
    sign_in_as(monkeypatch, "gate")
    config = msk_iam.signing_in(LOCAL | {"bootstrap.servers": servers})
    token, expiry = config.pop("oauth_cb")(None)
    assert f"%2F{region}%2Fkafka-cluster" in urlsafe_b64decode(token + "==").decode()
    assert expiry == pytest.approx(time.time() + 900, abs=120)
    assert config == {
        "bootstrap.servers": servers,
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "OAUTHBEARER",
    }


def test_of_the_two_names_the_later_counts():
    assert msk_iam.is_chosen({"sasl.mechanism": "PLAIN", "sasl.mechanisms": "aws_msk_iam"})
    assert not msk_iam.is_chosen(LOCAL | {"sasl.mechanism": "PLAIN"})
    assert not msk_iam.is_chosen({})


def test_what_is_missing_is_named(monkeypatch):
    sign_in_as(monkeypatch, None)
    with pytest.raises(Unavailable, match=r"no AWS credentials.*none were found"):
        msk_iam.signing_in(LOCAL)
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer.MSKAuthTokenProvider", None)
    with pytest.raises(SetupError, match=r"install fivegate\[msk\]"):
        msk_iam.signing_in(LOCAL)
    monkeypatch.delenv("AWS_REGION")
    with pytest.raises(SetupError, match="set AWS_REGION"):
        msk_iam.signing_in(LOCAL)
