"""`watch` for the `Trainer` of Lightning."""

from collections.abc import Mapping
from typing import Any

try:
    from lightning.pytorch import Callback
except ImportError:  # The same library is also published under this name.
    from pytorch_lightning import Callback  # type: ignore[assignment]

from permlab.watching.interface import watch
from permlab.watching.watcher import Watcher


class WatchCallback(Callback):
    """Watches a `LightningModule`, and passes the figures to the trainer's loggers, as `permlab/orbit_variance`.

    Args:
        batch: One batch of inputs for the module's `forward`, without the targets.
        model: What to call in place of the module, such as its network, if it has no `forward`.
        **options: Any further arguments of `watch`.

    >>> trainer = lightning.Trainer(callbacks=[WatchCallback(x, name="mine")])  # doctest: +SKIP
    """

    def __init__(self, batch: Any, model: Any = None, **options: Any) -> None:
        self._batch, self._model, self._options = batch, model, options
        self.watcher: Watcher | None = None
        """It is None until the training begins."""
        self._global_step = 0

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self._global_step, model = trainer.global_step, module if self._model is None else self._model
        self.watcher = watch(model, self._batch, **{"start": trainer.global_step} | self._options)

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Any, index: int) -> None:
        if not self.watcher or trainer.global_step == self._global_step:  # The gradients are still being accumulated.
            return
        self._global_step, loss = trainer.global_step, outputs.get("loss") if isinstance(outputs, Mapping) else outputs
        if figures := self.watcher.step(loss=loss):
            for logger in trainer.loggers:
                logger.log_metrics({f"permlab/{name}": value for name, value in figures.items()}, self._global_step)

    def on_train_end(self, trainer: Any, module: Any) -> None:
        if self.watcher:
            self.watcher.close()

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        if self.watcher:
            self.watcher.__exit__(type(exception), exception, None)
