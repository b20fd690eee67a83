import os
import re
import subprocess

import psutil

from support.deployment import FIVEGATE


def test_the_demo_runs_from_nothing_and_leaves_nothing(tmp_path):
    # It must keep away from a deployment that the environment names.
    environment = os.environ | {"TMPDIR": str(tmp_path), "FIVEGATE_DATABASE": f"sqlite:///{tmp_path}/real.db"}
    done = subprocess.run(
        [FIVEGATE, "demo"],
        cwd=tmp_path,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    reached = [int(count) for count in re.findall(r"\? +(\d+) ", done.stdout)]
    assert len(reached) == 5
    assert reached == sorted(set(reached), reverse=True)
    assert re.search(r"WO-\d+ +reply lost", done.stdout)
    assert "exactly one outcome" in " ".join(done.stdout.split())
    assert list(tmp_path.iterdir()) == []
    assert not any(str(tmp_path) in (each.info["cwd"] or "") for each in psutil.process_iter(["cwd"]))
