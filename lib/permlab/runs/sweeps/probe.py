"""What a user's model or loss takes from files while it runs. Its code cannot show that, so it is tried out."""

from dataclasses import replace
from typing import Any

from permlab._core import borrowed_generators
from permlab._core.files_opened import OpenedFiles
from permlab._core.fingerprints import fingerprint
from permlab.datasets.examples import take
from permlab.training import Settings, Trainer

_EXAMPLES = 1000


def probe_checksum(settings: Settings) -> str:
    """A checksum of the files that one training step opens, and of the figures and outputs after that step.

    A file that is kept in memory is opened only in the first trial of a process. So only the files of a second trial
    count, and the outputs stand for the others. Outputs that differ between the trials say nothing, and are left out.
    """
    settings, opened = replace(settings, seed=0, penalty=None), OpenedFiles()
    first = _trial(settings)
    with opened.watching():
        second = _trial(settings)
    opened.take_back_changed_files()
    return fingerprint((sorted(filter(None, opened.news().values())), first if first == second else None))


def _trial(settings: Settings) -> str | None:
    try:
        with borrowed_generators(0):
            trainer = Trainer(settings, "cpu")
            trainer.step()
            trainer.record()
            examples: Any = take(trainer.data.inputs, trainer.data.train[:_EXAMPLES])
            return fingerprint((trainer.run.history, trainer.run.scores(examples)))
    except Exception:  # The run itself will fail too, and report the cause.
        return None
