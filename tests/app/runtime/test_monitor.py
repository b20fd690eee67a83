"""The port, with a worker's end in this process and its clock in hand."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from fivegate.runtime.monitor import Monitor, serve
from fivegate.runtime.status_socket import serve_status
from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.streams.kafka.stop import Backoff, Stop
from fivegate.streams.telemetry.health import STALLED_SECONDS, Pulse

from support.monitoring import http


def statuses(url):
    return [http.get(url + path).status_code for path in ("/healthz", "/readyz")]


def test_a_stall_is_unhealthy_and_an_outage_is_only_not_ready():
    clock, stop = SimpleNamespace(now=0), Stop()
    stop.requested, pulse = True, Pulse("policy", lambda: clock.now)
    with serve(monitor := Monitor(), "127.0.0.1", 0) as url:
        assert statuses(url) == [200, 503]
        serve_status(monitor.connect("policy-0"), {"loops": lambda: [pulse.state()]})
        assert statuses(url) == [200, 503]
        pulse.started = True
        assert statuses(url) == [200, 200]

        for _ in range(STALLED_SECONDS):
            Backoff(stop, pulse).wait(Unavailable("the database is down"))
            clock.now += 2
            pulse.beat()
        assert statuses(url) == [200, 503]
        clock.now += 10
        pulse.beat()
        assert statuses(url) == [200, 200]

        clock.now += STALLED_SECONDS + 1
        assert statuses(url) == [503, 503]
        assert http.get(url + "/healthz").text == "policy-0: policy has made no progress for 121 s\n"


def test_a_silent_worker_is_unhealthy_and_its_late_answer_is_not_taken_for_another():
    with serve(monitor := Monitor(stalled_seconds=0.5), "127.0.0.1", 0) as url:
        worker = monitor.connect("effect-0")
        assert http.get(url + "/healthz").status_code == 503
        metric = ["seen", "", "gauge", [["seen", {}, 7]]]
        serve_status(worker, {"loops": list, "metrics": lambda: [metric]})
        assert 'seen{worker="effect-0"} 7.0' in http.get(url + "/metrics").text
        assert http.get(url + "/healthz").status_code == 200


def test_a_port_in_use_is_named():
    with serve(Monitor(), "127.0.0.1", 0) as url, closing(Monitor()) as second:
        port = int(url.rpartition(":")[2])
        with pytest.raises(SetupError, match=f"port {port} .*in use"), serve(second, "127.0.0.1", port):
            pass
