"""Saves each of the tests' brokers seconds of loading classes, by an archive that Java then finds itself."""

import subprocess
import tempfile
from pathlib import Path
from unittest import mock

from fivegate.streams.local import LocalBroker, launch

with tempfile.TemporaryDirectory() as folder:
    loaded = Path(folder, "classes")
    with (
        mock.patch.object(launch, "JVM_FLAGS", (*launch.JVM_FLAGS, f"-XX:DumpLoadedClassList={loaded}")),
        LocalBroker(Path(folder, "kafka")),
    ):
        pass
    dump = [*launch.java_command(None), "-Xshare:dump", f"-XX:SharedClassListFile={loaded}"]
    subprocess.run(dump, check=True, stdout=subprocess.DEVNULL)
