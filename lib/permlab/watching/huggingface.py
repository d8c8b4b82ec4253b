"""`watch` for the `Trainer` of Hugging Face's transformers."""

from typing import Any

from transformers import TrainerCallback

from permlab.watching.interface import watch
from permlab.watching.watcher import Watcher


class WatchCallback(TrainerCallback):
    """Watches the model of a `Trainer`, and passes the figures to its loggers, as `permlab/orbit_variance`.

    Args:
        trainer: The trainer. The callback adds itself to it.
        batch: One batch of inputs, such as the result of the trainer's collator.
        **options: Any further arguments of `watch`. Tokens are reordered only with `ordered=False`.

    >>> WatchCallback(trainer, batch, name="mine", ordered=False)  # doctest: +SKIP
    >>> trainer.train()  # doctest: +SKIP
    """

    def __init__(self, trainer: Any, batch: Any, **options: Any) -> None:
        self._trainer, self._batch, self._options = trainer, batch, options
        self.watcher: Watcher | None = None
        """It is None until the training begins."""
        self._loss: float | None = None
        trainer.add_callback(self)

    def on_train_begin(self, args: Any, state: Any, control: Any, **context: Any) -> None:
        self.watcher = watch(context["model"], self._batch, **{"start": state.global_step} | self._options)

    def on_log(self, args: Any, state: Any, control: Any, **context: Any) -> None:
        self._loss = context["logs"].get("loss", self._loss)

    def on_step_end(self, args: Any, state: Any, control: Any, **context: Any) -> None:
        if self.watcher and (figures := self.watcher.step(loss=self._loss)):
            should_log = control.should_log  # Logging clears it, and the trainer would then skip its own figures.
            self._trainer.log({f"permlab/{name}": value for name, value in figures.items()})
            control.should_log = should_log

    def on_train_end(self, args: Any, state: Any, control: Any, **context: Any) -> None:
        if self.watcher:
            self.watcher.close()
