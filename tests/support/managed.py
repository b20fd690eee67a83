"""A real broker that refuses what MSK Serverless refuses, and takes the tokens of AWS's signer."""

import os
import subprocess
from pathlib import Path

from fivegate.streams.kafka import msk_iam
from fivegate.streams.local.launch import java_command

from support import program
from support.secured import secured_kafka

_PLUG_INS = """
alter.config.policy.class.name=Managed$Policy
listener.name.clients.oauthbearer.sasl.server.callback.handler.class=Managed$Iam
listener.name.clients.oauthbearer.connections.max.reauth.ms=3600000
message.max.bytes=1048588
"""


def managed_kafka(folder):
    source, class_path = Path(__file__).with_name("Managed.java"), java_command(None)[-1]
    subprocess.run([program("javac"), "-proc:none", "-cp", class_path, "-d", folder, source], check=True)
    return secured_kafka(folder, _PLUG_INS)


def sign_in_as(monkeypatch, key_id):
    """With made-up credentials, or none. The signer is left no other place to look, so it asks nobody."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    if key_id:
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", key_id)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    msk_iam._signed.cache_clear()
