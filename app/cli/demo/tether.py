"""Runs an example's script, and ends with the demo however that ends."""

import runpy
import signal
import sys

from fivegate.runtime.parent_watch import die_with_parent

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    die_with_parent()
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
