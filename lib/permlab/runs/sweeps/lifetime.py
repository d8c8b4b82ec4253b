"""Ending a sweep's workers together with the sweep.

This needs no torch, so it takes effect as soon as a worker starts.
"""

import os
import signal
import threading
from contextlib import suppress

import psutil


def attach_to_sweep(pid: int) -> None:
    """Make this process end when the sweep's process does, even if that is killed."""

    def end_with_it() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(pid).wait()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Only the sweep answers Ctrl-C.
    os.dup2(2, 1)  # What a library prints goes to the standard error, and stays out of a command's JSON.
    threading.Thread(target=end_with_it, daemon=True).start()
