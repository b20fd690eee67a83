"""Keeps a child process from outliving its parent, even one that is killed."""

import os
import sys
import threading


def die_with_parent() -> None:
    """The parent holds the other end of standard input, and never writes to it."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
