"""The `api` role, as a client meets it."""

import re

import httpx

from fivegate.api import courier

from support.waits import PATIENCE_SECONDS, eventually


def open_door(deployment, sabotage=None):
    """One more replica, on a port of its own, which is its `url`."""

    def addresses():
        return re.findall(r"The API is at (\S+)", deployment.log)

    before, process = len(addresses()), deployment.worker("api", sabotage)
    eventually(lambda: addresses()[before:] or process.poll() is not None, "the API")
    assert process.poll() is None, deployment.log
    process.url = addresses()[before]
    return process


def client_of(door, token, wait=100):
    headers = {"Authorization": f"Bearer {token}", "Prefer": f"wait={wait}"}
    return httpx.Client(base_url=door.url, headers=headers, trust_env=False, timeout=PATIENCE_SECONDS)


def problem(response):
    """Its status and detail, once it is known to have the form of one."""
    assert response.headers["Content-Type"] == "application/problem+json", response.text
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["detail"]


def notice_partitions_soon():
    courier._RECOUNT_SECONDS = 0


def give_up_soon():
    courier._DELIVERY_SECONDS = 1
