"""How a model is declared."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import nn

from permlab.datasets.declaration import Kind, Task
from permlab.models.layers import Shape

_FOR_TRAINING = ("pi_sgd", "copies")


@dataclass(frozen=True)
class Architecture:
    """A model that `train` knows by name. docs/extending.md shows how to add one."""

    summary: str
    build: Callable[..., nn.Module]
    """Takes a `Shape`, and then the model's options by name."""
    options: Mapping[str, Any]
    """The default of each option that `build` takes. It may also set `pi_sgd` and `copies`, which training takes."""
    kind: Kind = "sets"
    invariant: bool = True
    """Whether it is invariant for all weights, by construction; for `sort-pooling`, except at ties."""
    any_size: bool = True
    """False if it has weights for each position, and so reads only the sizes it was built for."""
    also: tuple[Kind, ...] = ()
    """Further kinds of input that it reads."""
    needs_constant_feature: bool = True
    """On a graph without features, a network counts a node's neighbours by adding up their ones.
    One with node ids has no such need."""
    needs_coordinates: bool = False
    """Whether it reads only tasks whose elements are points in space."""

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return self.kind, *self.also

    def reads(self, task: Task) -> bool:
        """Whether it can read the task's inputs."""
        return task.kind in self.kinds and (task.coordinates > 0 or not self.needs_coordinates)

    @property
    def network_options(self) -> list[str]:
        """The names of the options that `build` takes."""
        return [name for name in self.options if name not in _FOR_TRAINING]

    def network(self, shape: Shape, options: Mapping[str, Any]) -> nn.Module:
        """The untrained network. It takes its own options from those of a run."""
        return self.build(shape, **{name: options[name] for name in self.network_options})
