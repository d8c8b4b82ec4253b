"""A local worker: `python -m permlab.runs.sweeps.worker`. It talks only to the sweep that started it."""

import os
import pickle
import queue
import sys
import threading
from typing import Any

from permlab.runs.sweeps.trials import carry_out


def main() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever a library prints must stay out of the answers
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # the pipe closes when the sweep ends or is killed, and no run is worth finishing then

    threading.Thread(target=listen, daemon=True).start()
    while True:
        pickle.dump(carry_out(*requests.get()), answers)
        answers.flush()


if __name__ == "__main__":
    main()
