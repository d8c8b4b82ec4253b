"""What is recorded about each architecture."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch


@dataclass(frozen=True)
class Case:
    name: str
    model: Callable
    inputs: Callable
    faults: dict = field(default_factory=dict)  # kind -> layer; empty for a correct model
    output: str = "invariant"
    training: bool = False  # handed over in training mode
    shown_on: Callable | None = None  # inputs that show the fault, where the example does not
    mend: Callable | None = None  # repairs the model in place, where no layer has a `faulty` switch
    faint: bool = False  # the fault is between 1e-4 and 3e-4 of the output
    equal_distances: str | None = None  # the layer of an otherwise correct model that breaks such ties by position
    scale: float | None = None  # what to measure differences against, where the true output is 0

    def build(self):
        """The model and its example, the same on every call."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return self.model().train(self.training), self.inputs()

    def mended(self):
        """The model with only the named layers repaired."""
        model, _ = self.build()
        if self.mend:
            with torch.no_grad():
                self.mend(model)
        else:
            for name in self.faults.values():
                model.get_submodule(name).faulty = False
        return model
