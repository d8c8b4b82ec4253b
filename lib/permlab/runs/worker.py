"""The process behind a background job: `python -m permlab.runs.worker FOLDER`.

One job trains at a time. The others wait their turn without importing torch, so a long queue costs
little memory, and a paused job gives up its turn.
"""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from permlab._core import PermlabError
from permlab._core.files import write_json
from permlab.runs import jobs

if TYPE_CHECKING:
    from permlab.training.loop import Trainer

LONGEST_PAUSE = 12 * 3600
"""Seconds after which a paused job stops, so that a forgotten one does not linger."""


class Worker:
    def __init__(self, folder: Path) -> None:
        self.folder, self.job = folder, jobs.read_job(folder)
        self.turn = FileLock(folder.parent / ".training.lock")
        self.trainer: Trainer | None = None

    def work(self) -> None:
        single_steps, last_active = 0, time.monotonic()
        while not (self.trainer and self.trainer.done):
            command, asked = jobs.read_control(self.folder)
            if command == "stop" or time.monotonic() - last_active > LONGEST_PAUSE:
                break
            if command == "pause" and single_steps >= asked:
                if self.job["state"] != "paused":
                    self.checkpoint()
                    self.turn.release(force=True)
                    self.report("paused")
                time.sleep(0.05)
                continue
            last_active = time.monotonic()
            if command == "pause":
                single_steps += 1
                self.prepared().step()
                self.checkpoint()
            elif self.has_turn():
                trainer, single_steps = self.prepared(), asked
                self.report("running")
                trainer.step()
                if trainer.record_is_due:
                    self.checkpoint()
            else:
                self.report("queued")
                time.sleep(0.25)

        if self.deleted:
            return
        if self.trainer and self.trainer.run.steps:
            self.trainer.finish().save(self.folder)
        self.report("finished" if self.trainer and self.trainer.done else "stopped")

    @property
    def deleted(self) -> bool:
        return not (self.folder / jobs.JOB).exists()

    def has_turn(self) -> bool:
        if not self.turn.is_locked:
            waiting = (job for job in jobs.live_jobs().values() if job["state"] != "paused")
            if all(job["created"] >= self.job["created"] for job in waiting):
                with suppress(Timeout):
                    self.turn.acquire(blocking=False)
        return self.turn.is_locked

    def prepared(self) -> "Trainer":
        if self.trainer is None:
            self.report("starting")

            import torch

            from permlab.training.loop import Trainer
            from permlab.training.settings import Settings

            torch.set_num_threads(max(1, torch.get_num_threads() - 1))  # one core is left for the pages
            self.trainer = Trainer(Settings.from_json(self.job["settings"]), self.job["device"])
        return self.trainer

    def checkpoint(self) -> None:
        if self.trainer and self.trainer.run.steps and not self.deleted:
            self.trainer.record()
            self.trainer.run.save(self.folder)

    def report(self, state: str, message: str = "") -> None:
        if state != self.job["state"]:
            self.job |= {"state": state, "message": message}
            write_json(self.folder / jobs.JOB, self.job)


def main() -> None:
    sys.stdin.read()
    worker = Worker(Path(sys.argv[1]))
    try:
        worker.work()
    except PermlabError as error:
        worker.report("failed", str(error))
    except Exception as error:
        worker.report("failed", f"{type(error).__name__}: {error}. {worker.folder / jobs.LOG} has the details")
        raise


if __name__ == "__main__":
    main()
