import subprocess
import sys
from textwrap import indent

from fivegate.streams.kafka.watchdog import Watchdog


def watched(code):
    program = f"import time\nfrom {Watchdog.__module__} import Watchdog\nwith Watchdog(0.4) as watchdog:\n"
    return subprocess.run(
        [sys.executable, "-c", program + indent(code, "  ")], capture_output=True, text=True, timeout=60
    )


def test_a_step_that_never_ends_ends_the_process_and_is_named():
    ended = watched("with watchdog.over('committing'): time.sleep(600)")
    assert ended.returncode == 1
    assert ended.stderr == "The Kafka client has been stuck for 0.4 s while committing; giving up\n"


def test_neither_many_short_steps_nor_a_long_pause_between_them_counts_as_stuck():
    ended = watched(
        "for _ in range(60):\n  with watchdog.over('committing'): time.sleep(0.01)\ntime.sleep(0.6)"
    )
    assert (ended.returncode, ended.stderr) == (0, "")
