"""Amazon MSK's IAM sign-in. To Kafka it is OAUTHBEARER, with a token from AWS's own signer."""

import os
import re
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from fivegate.schemas.errors import SetupError, Unavailable

# As Java's clients call it. The library has two names for the property.
_MECHANISM, _PROPERTIES = "AWS_MSK_IAM", ("sasl.mechanism", "sasl.mechanisms")
_REGION = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com\b")
# Each signing looks for credentials afresh, which can cost a request, and some clients live for one question.
_SHARED_SECONDS = 60


def is_chosen(client: Mapping[str, Any]) -> bool:
    """Of the two names, the later counts."""
    return [str(value).upper() for name, value in client.items() if name in _PROPERTIES][-1:] == [_MECHANISM]


def signing_in(config: Mapping[str, Any]) -> dict[str, Any]:
    """The same client's properties, as librdkafka takes them."""
    region = _region(config["bootstrap.servers"])

    def token(_: object = None) -> tuple[str, float]:
        return _signed(region, time.time() // _SHARED_SECONDS)

    # From a callback, the cause of a failure would be lost.
    token()
    others = {name: value for name, value in config.items() if name not in _PROPERTIES}
    return {"security.protocol": "SASL_SSL", **others, "sasl.mechanism": "OAUTHBEARER", "oauth_cb": token}


def _region(servers: str) -> str:
    """The brokers' own comes first, since a client may run in another."""
    if named := _REGION.search(servers.lower()):
        return named[1]
    if region := os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"):
        return region
    raise SetupError(f"{_MECHANISM} needs a region, and kafka.servers names none; set AWS_REGION")


@lru_cache(maxsize=4)
def _signed(region: str, _period: float) -> tuple[str, float]:
    """The token, and its expiry in seconds."""
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
    except ModuleNotFoundError as error:
        raise SetupError(f"{_MECHANISM} needs {error.name}; install fivegate[msk]") from None
    try:
        token, expiry_ms = generate_auth_token(region)
    except Exception as error:
        # With no credentials, the signer trips over a None. A source of them may only be slow to answer.
        cause = "none were found" if isinstance(error, AttributeError) else type(error).__name__
        raise Unavailable(f"{_MECHANISM} has no AWS credentials to sign in with ({cause})") from None
    return token, expiry_ms / 1000
