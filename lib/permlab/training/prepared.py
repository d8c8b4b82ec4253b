"""What every way of taking a step needs to know about a run."""

import torch
from torch import Tensor

from permlab._core import Device, as_generator, choose_device, describe_device
from permlab.models.own import OwnNetwork
from permlab.training.own_module import few_examples, note_on
from permlab.training.run import Run
from permlab.training.settings import Settings


class PreparedRun:
    """An untrained `run` on its device, with its data and the source of its batches."""

    def __init__(self, settings: Settings, device: Device) -> None:
        chosen = choose_device(device)
        self.settings, self.task, self.options = settings, settings.definition, settings.training
        self.generator = as_generator(settings.seed)
        model, self.data = settings.build_model(), settings.load_data()
        self.penalty, note = settings.penalty, self.data.note
        if settings.module and isinstance(model.network, OwnNetwork):
            self.penalty = self.penalty and model.network.with_own_names(self.penalty)
            model.network.example = few_examples(self.task, self.data)
            note = f"{note} {note_on(settings.module, model.network, self.task, settings.seed)}".strip()
        self.penalty = self.penalty and self.penalty.for_model(model.network)
        if not model.is_own or self.data.true_log_odds is not None:
            units = self.task.units(self.data, settings.architecture.needs_constant_feature)
            model.set_units(units if self.options.standardize_target else units.with_raw_target())
        target = model.place(chosen)
        hardware = describe_device(target) + (f", {torch.get_num_threads()} thread(s)" if target.type == "cpu" else "")
        self.run = Run(settings, model.eval(), hardware, note=note)
        self.batches = self.task.batches(self.data, self.options.batch_size, self.generator)
        self._losses: list[Tensor] = []

    def count_step(self, loss: Tensor) -> None:
        """Note that a step was taken, alone or in a stack of runs."""
        self._losses.append(loss)
        self.run.steps += 1
