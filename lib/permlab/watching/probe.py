"""A model with the batch on which it is watched, and each thing that is measured on one example of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, as_generator, describe_device
from permlab.calling import Declared
from permlab.diagnosis.landscape import from_vertices, landscape_of, slopes_at, smooth_slopes
from permlab.diagnosis.manner import Manner
from permlab.diagnosis.motions import MotionOrbits, Poses
from permlab.diagnosis.moves import Moves, every_order
from permlab.diagnosis.orbits import Orbits
from permlab.pooling.ordering import OrderingPooling
from permlab.symmetry import Motion
from permlab.symmetry.orders import random_orders
from permlab.watching.borrowing import Loan
from permlab.watching.curves import Curves
from permlab.watching.layers import layer_changes
from permlab.watching.sphere import sphere_numbers
from permlab.watching.targets import Metric, Targets

MAX_KEY_ENTRIES = 2**14
_ORBIT_SAMPLES, _MOST_FOR_ALL_ORDERS = 60, 4
_WORK_AT_ONCE = 2**27
"""A call holds no more examples than the user's batch, unless examples × elements × weights stay below this."""


@dataclass(frozen=True)
class Request:
    """The arguments of `watch` that say what to measure."""

    model: Any
    batch: Any
    targets: Any
    metric: Metric | None
    declared: Declared
    examples: int
    samples: int
    entry: int
    seed: int


class Probe:
    """Reads the model and the batch once. Each method measures the model as it is at that moment."""

    def __init__(self, request: Request) -> None:
        self.request, self.loan = request, Loan(request.model, request.metric)
        with self.loan.unnoticed():
            self.orbits = self._read(request.declared)
            """Those of the group, if there is one, and otherwise those of the orders."""
        self.curves = Curves(self.orbits, request.examples, request.samples, request.seed)
        self._can_mix = True

    @property
    def _weights(self) -> list[nn.Parameter]:
        return [each for layer in self.loan.layers.values() for each in layer.parameters(recurse=False)]

    def _read(self, declared: Declared) -> Orbits:
        model, batch = self.request.model, self.request.batch
        orbits = MotionOrbits(model, batch, declared) if declared.group else Orbits(model, batch, Manner(declared))
        if not declared.group and max(orbits.sizes, default=0) < 2:
            raise PermlabError("no example of the batch has two elements, so there is no order; pass larger ones")
        weights = sum(map(Tensor.numel, self._weights))
        orbits.manner.most_at_once = max(len(orbits.sizes), _WORK_AT_ONCE // max(1, weights * max(orbits.sizes)))
        orbits.keeps_sandbox = orbits.manner.is_in_training = True
        return orbits

    @cached_property
    def targets(self) -> Targets | None:
        request = self.request
        return None if request.targets is None else Targets(request.targets, self.orbits, request.metric, request.batch)

    @cached_property
    def orders(self) -> Orbits:
        """The same inputs, to be reordered."""
        return self._read(replace(self.request.declared, group=None)) if self.request.declared.group else self.orbits

    @cached_property
    def row(self) -> int:
        """The example that the pictures show: the first with four elements, or else the largest."""
        sizes = [min(size, 4) for size in self.orbits.sizes]
        return sizes.index(max(sizes))

    def description(self) -> dict[str, str]:
        """What a reader of the stored run needs to know about the measurements."""
        request, weight = self.request, next(iter(self._weights), torch.zeros(()))
        about = {
            "model": getattr(request.model, "__name__", type(request.model).__name__),
            "hardware": describe_device(weight.device),
            "output": f"output {request.entry + 1}",
            "example": str(self.row + 1),
            "samples": str(self.curves.samples or "all"),
        }
        about |= {"group": str(request.declared.group)} if request.declared.group else {}
        return about | ({"metric": self.targets.name} if vars(self).get("targets") else {})  # type: ignore[union-attr]

    def check_again(self) -> None:
        """Whether several orders may share a call depends on the weights, so it is found out anew."""
        self.orbits.manner.together.clear()

    def permutohedron(self) -> tuple[list[int], Tensor, Tensor]:
        """The positions, the output at each vertex, and the slopes. Inputs that cannot be averaged have no slopes."""
        if self.request.declared.group and all(axis.ordered for axis in self.orbits.structure.schema.axes.values()):
            return [], torch.zeros(0), torch.zeros(0)  # An image has no order.
        orbits, request, n = self.orders, self.request, self.orders.sizes[self.row]
        if n < 3:
            raise PermlabError("a permutohedron needs three elements, and no example of the batch has so many")
        if self._can_mix:
            try:
                view = landscape_of(orbits, self.row, None, faces=False, entry=request.entry)
            except PermlabError:
                pass  # If the averages are not the cause, the true orders fail too.
            else:
                if (slopes := smooth_slopes(orbits, view)) is None:
                    slopes = slopes_at(request.model, request.batch, view, range(len(view.at_vertices)))
                return view.positions.tolist(), view.at_vertices, slopes.nan_to_num(0, 0, 0)
        positions = list(range(n)[-4:])
        view = from_vertices(positions, torch.zeros(len(every_order(len(positions)))))
        orders = torch.stack([view.order_at(vertex, n) for vertex in range(len(view.at_vertices))])
        with orbits.running():
            outputs = orbits.in_orders(self.row, orders, request.entry)[:, 0]
        self._can_mix = False
        return positions, outputs, torch.zeros(0)

    @cached_property
    def _orbit_moves(self) -> tuple[Any, bool]:
        """Moves of the example, of which the first leaves it as it is, and whether the others are all that exist."""
        orbits, generator, n = self.orbits, as_generator(self.request.seed), self.orbits.sizes[self.row]
        if isinstance(orbits, MotionOrbits):
            group = orbits.group
            motions = group.elements() if group.finite else orbits.drawn([self.row], _ORBIT_SAMPLES, generator)
            return Poses.of([self.row], Motion.joined(Motion.identity(group.dimension), motions)), group.finite
        exact = n <= _MOST_FOR_ALL_ORDERS
        orders = every_order(n) if exact else random_orders(n, _ORBIT_SAMPLES, seed=generator)
        return Moves(torch.full((1 + len(orders),), self.row), torch.cat([torch.arange(n)[None], orders])), exact

    def orbit(self) -> tuple[Tensor, bool]:
        """The output as given and then over the orbit, and whether that is the whole orbit."""
        moves, exact = self._orbit_moves
        with self.orbits.running():
            return self.orbits.run(moves, self.request.entry)[:, 0], exact

    def layer_changes(self) -> dict[str, float]:
        move = self._orbit_moves[0][-1:]
        if isinstance(move, Poses):  # A shift would change the norm of any layer that passes positions on.
            move = Poses(move.rows, Motion.linear(move.motions.matrix))
        return layer_changes(self.orbits, self.loan.layers, move)

    def keys(self) -> dict[str, list[list[float]]]:
        keys = {name: layer.key for name, layer in self.loan.layers.items() if isinstance(layer, OrderingPooling)}
        if (entries := sum(key.numel() for key in keys.values())) > MAX_KEY_ENTRIES:
            raise PermlabError(
                f"the keys have {entries:,} entries, and {MAX_KEY_ENTRIES:,} are stored at most; "
                "pass a key to permlab.lipschitz yourself"
            )
        return {name or "model": key.tolist() for name, key in keys.items()}

    def sphere(self, step: int) -> dict[str, Any] | None:
        """None without a group of rotations in space or in the plane."""
        if not isinstance(self.orbits, MotionOrbits) or self.orbits.group.finite:
            return None
        return sphere_numbers(self.orbits, self.row, step)
