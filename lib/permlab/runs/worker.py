"""The process behind a background job: `python -m permlab.runs.worker FOLDER ...`.

One job trains at a time. The others wait their turn without importing torch, so a long queue costs
little memory, and a paused job gives up its turn.
"""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from permlab import auditing
from permlab._core import PermlabError
from permlab._core.files import write_json
from permlab.runs import jobs
from permlab.runs.summaries import summaries

if TYPE_CHECKING:
    from permlab.training.many import TrainerGroup

LONGEST_PAUSE = 12 * 3600
"""Seconds after which a paused job stops, so that a forgotten one does not linger."""


class Worker:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders, self.jobs = folders, [jobs.read_job(folder) for folder in folders]
        self.turn = FileLock(folders[0].parent / ".training.lock")
        self.group: TrainerGroup | None = None
        self.state = "queued"

    def work(self) -> None:
        single_steps, last_active = 0, time.monotonic()
        while not (self.group and self.group.done):
            command, asked = jobs.read_control(self.folders[0])
            if command == "stop" or time.monotonic() - last_active > LONGEST_PAUSE:
                break
            if command == "pause" and single_steps >= asked:
                if self.state != "paused":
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
                group, single_steps = self.prepared(), asked
                self.report("running")
                group.step()
                if group.record_is_due:
                    self.checkpoint()
            else:
                self.report("queued")
                time.sleep(0.25)

        if self.group and self.group.steps and self.present():
            self.group.finish()
            self.checkpoint()
        self.report("finished" if self.group and self.group.done else "stopped")

    def present(self) -> list[int]:
        """The places of the runs that have neither failed nor been deleted."""
        alive = (place for place, job in enumerate(self.jobs) if job["state"] != "failed")
        return [place for place in alive if (self.folders[place] / jobs.JOB).exists()]

    def has_turn(self) -> bool:
        if not self.turn.is_locked:
            waiting = (job for job in jobs.live_jobs().values() if job["state"] != "paused")
            if all(job["created"] >= self.jobs[0]["created"] for job in waiting):
                with suppress(Timeout):
                    self.turn.acquire(blocking=False)
        return self.turn.is_locked

    def prepared(self) -> "TrainerGroup":
        if self.group is None:
            self.report("starting")

            import torch

            from permlab.training.many import TrainerGroup
            from permlab.training.settings import Settings

            torch.set_num_threads(max(1, torch.get_num_threads() - 1))  # one core is left for the pages
            target = os.environ.get(jobs.MODULE_VARIABLE)
            module = auditing.load_model(target).module if target else None
            plan = [Settings.from_json(job["settings"], module) for job in self.jobs]
            self.group = TrainerGroup(plan, self.jobs[0]["device"])
            summaries(settings.to_json() for settings in plan)  # `permlab runs` can then list them quickly.
        return self.group

    def checkpoint(self) -> None:
        if self.group and self.group.steps:
            self.group.record()
            for place in self.present():
                if place in self.group.failures:
                    self.report_one(place, "failed", self.group.failures[place])
                else:
                    self.group.trainers[place].run.save(self.folders[place])

    def report(self, state: str, message: str = "") -> None:
        if state != self.state:
            self.state = state
            for place in reversed(self.present()):  # Once the first run is seen to have ended, all have.
                self.report_one(place, state, message)

    def report_one(self, place: int, state: str, message: str) -> None:
        self.jobs[place] |= {"state": state, "message": message}
        write_json(self.folders[place] / jobs.JOB, self.jobs[place])


def main() -> None:
    sys.stdin.read()
    worker = Worker([Path(word) for word in sys.argv[1:]])
    try:
        worker.work()
    except PermlabError as error:
        worker.report("failed", str(error))
    except Exception as error:
        worker.report("failed", f"{type(error).__name__}: {error}. {worker.folders[0] / jobs.LOG} has the details")
        raise


if __name__ == "__main__":
    main()
