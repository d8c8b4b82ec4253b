"""Birkhoff regularization (Murphy 2021, Chapter 5). docs/birkhoff.md is the guide."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_generator, borrowed_generators, number, one_of, whole_number
from permlab._core.layers import plain_kernels
from permlab._core.parsing import parse_options
from permlab.birkhoff.gradient import projected_gradient
from permlab.birkhoff.polytope import distance_from_identity
from permlab.birkhoff.schemes import SCHEMES, soft_permutations
from permlab.birkhoff.sites import Site
from permlab.symmetry import Model, on_model_device

STYLES = ("finite-differences", "tangent-prop", "projected-gradient")
MAX_TANGENTS = 100


@dataclass(frozen=True)
class Birkhoff:
    r"""Penalise a model's change along soft permutations. Each example gets its own doubly stochastic matrix D.

    | Style | Penalty on one example |
    |---|---|
    | `finite-differences` | $\lambda \lVert f(T_D x) - f(x) \rVert / \varepsilon$ |
    | `tangent-prop` | $\lambda \lVert J_f(x) \, (T_D x - x) / \varepsilon \rVert^2$ |
    | `projected-gradient` | $\lambda \lVert \Pi \nabla f(D x) \rVert$, for the input of a model on sets |

    Pass it to `train`, where f is in standard deviations of the target, or in logits. Or use it in your own loop:

        penalty = Birkhoff(strength=4)
        loss = loss + penalty(model, x)

    Args:
        strength: λ.
        epsilon: ε, the Frobenius distance of D from the identity. At 2, a segment is an exact swap. With None,
            D is the scheme's target itself.
        scheme: How D is drawn: `segment`, `center`, `permutation`, `sinkhorn` or `stick-breaking`.
        on: What D acts on: `input`, or the name of a parameter or of a layer. `auto` takes the model's attribute
            `positional_encoding`, which may be the encoding or its name, and otherwise the input.
        measure: What f is: `prediction`, or the name of a layer. `latent` takes the model's `latent_layer`.
        tangents: The penalty is summed over this many matrices for each example.
        temperature: For `sinkhorn` and `stick-breaking`.
        warmup: The share of training over which λ rises in a line from 0 to `strength`.
    """

    strength: float = 16.0
    epsilon: float | None = 0.01
    _: KW_ONLY
    style: str = "finite-differences"
    scheme: str = "segment"
    on: str = "auto"
    measure: str = "prediction"
    tangents: int = 1
    temperature: float = 1.0
    warmup: float = 0.0

    def __post_init__(self) -> None:
        scheme = one_of("scheme", self.scheme, SCHEMES)
        reach = float("inf") if SCHEMES[scheme].reach(2) < SCHEMES[scheme].reach(3) else SCHEMES[scheme].reach(2)
        strength = number("the strength λ", self.strength)
        epsilon = None if self.epsilon is None else number("the distance ε", self.epsilon, positive=True, most=reach)
        checked = {
            "strength": strength,
            "epsilon": epsilon,
            "style": one_of("style", self.style, STYLES),
            "scheme": scheme,
            "on": str(self.on),
            "measure": str(self.measure),
            "tangents": whole_number("tangents", self.tangents, 1, MAX_TANGENTS),
            "temperature": number("the temperature", self.temperature, positive=True),
            "warmup": number("warmup", self.warmup, most=1),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.style == "projected-gradient" and self.on not in ("auto", "input"):
            raise PermlabError(f"the projected gradient is taken in the input, not in {self.on!r}; pass on='input'")

    def __call__(self, model: Model, inputs: Any, *, progress: float = 1.0, seed: Seed | None = None) -> Tensor:
        """The mean penalty of a batch. The model's running statistics are left alone.

        Args:
            inputs: `Sets`, `Graphs`, or a tensor of shape `(batch, n, ...)`.
            progress: The share of training that is done, for `warmup`.
            seed: By default every call draws new matrices, from this penalty's own stream, which starts at seed 0.
        """
        return self._evaluate(model, inputs, progress, seed, for_training=False)[1]

    def with_outputs(
        self, model: Model, inputs: Any, *, progress: float = 1.0, seed: Seed | None = None
    ) -> tuple[Tensor, Tensor]:
        """The model's outputs and the penalty. It saves a pass through the model, and stands in for your own."""
        return self._evaluate(model, inputs, progress, seed, for_training=True)

    def strength_at(self, progress: float) -> float:
        """λ when the share `progress` of training is done."""
        return self.strength * (min(1.0, number("progress", progress) / self.warmup) if self.warmup else 1.0)

    @cached_property
    def _stream(self) -> torch.Generator:
        return as_generator(0)

    def draw(self, mask: Tensor, seed: Seed, dtype: torch.dtype = torch.float32) -> list[Tensor]:
        """For each tangent, a `(batch, n, n)` soft permutation of each example in a `(batch, n)` mask."""
        generator = as_generator(seed)
        return [
            soft_permutations(
                mask, self.epsilon, self.scheme, temperature=self.temperature, seed=generator, dtype=dtype
            )
            for _ in range(self.tangents)
        ]

    def site(self, model: Model, inputs: Any) -> Site:
        """The place in a model at which this penalty's soft permutations act."""
        on = "input" if self.style == "projected-gradient" else self.on
        return Site(model, on_model_device(model, inputs), on, self.measure)

    def terms(self, site: Site, draws: list[Tensor], for_training: bool = True) -> tuple[Tensor, list[Tensor]]:
        """The model's outputs and, for each draw, the `(batch,)` penalties at λ = 1."""
        changes = []
        for steps in draws:
            with borrowed_generators():  # Every pass then drops the same units.
                changes.append(_MEASURES[self.style](site, steps))
        if self.style == "finite-differences" and draws and not site.at_once:
            with borrowed_generators():
                start = site.moved(draws[0], draws[0].new_zeros(len(site.batch)))
            outputs, _ = site.unmoved(for_training)
        else:
            outputs, start = site.unmoved(for_training)

        terms = [] if draws else [start[:, :0].sum(1)]  # zero, and part of the graph
        for steps, change in zip(draws, changes, strict=True):
            # A set of one element has no tangent: its length is 0, and so is its penalty.
            length = distance_from_identity(steps).to(change.dtype)
            scale = (length > 0) / length.clamp_min(1e-12)
            if self.style == "finite-differences":
                terms.append((change - start).norm(dim=1) * scale)
            elif self.style == "tangent-prop":
                terms.append((change * scale[:, None]).square().sum(1))
            else:
                terms.append(change.norm(dim=1))
        return outputs, terms

    def _evaluate(
        self, model: Model, inputs: Any, progress: float, seed: Seed | None, for_training: bool
    ) -> tuple[Tensor, Tensor]:
        site, strength = self.site(model, inputs), self.strength_at(progress)
        is_double = any(values.dtype == torch.float64 for values in (site.batch.x, *site.tensors.values()))
        generator = self._stream if seed is None else as_generator(seed)
        draws = self.draw(site.mask, generator, torch.float64 if is_double else torch.float32) if strength else []
        outputs, terms = self.terms(site, draws, for_training)
        return outputs, strength * torch.stack([term.mean() for term in terms]).sum()


def _derivative(site: Site, steps: Tensor) -> Tensor:
    """The Jacobian times T_D x − x, from backward passes alone."""
    with torch.enable_grad(), plain_kernels():
        t = steps.new_zeros(len(steps), requires_grad=True)
        measured = site.moved(steps, t)
        # u ↦ Jᵀu is linear, and its derivative in u is J. One number for each example needs no second pass.
        simple = measured.shape[1] == 1 and not site.couples_examples
        u = torch.ones_like(measured, requires_grad=not simple)
        pulled = None
        if measured.requires_grad:
            pulled = torch.autograd.grad(measured, t, u, create_graph=True, allow_unused=True)[0]
        if pulled is None:  # the measured layer comes before the place that is moved
            return 0 * measured
        return pulled[:, None] if simple else torch.autograd.grad(pulled.sum(), u, create_graph=True)[0]


def _projection(site: Site, steps: Tensor) -> Tensor:
    def measured(*fields: Tensor) -> Tensor:
        return site.observe(type(site.batch)(*fields), {})[1]

    return projected_gradient(measured, site.batch.mix(steps)).flatten(1)


_MEASURES: dict[str, Callable[[Site, Tensor], Tensor]] = {
    "finite-differences": Site.moved,
    "tangent-prop": _derivative,
    "projected-gradient": _projection,
}


def parse_penalty(text: str) -> Birkhoff | None:
    """Read `none`, `birkhoff`, or the penalty's settings, as in `strength=4 scheme=center`."""
    if "=" not in text:
        return Birkhoff() if one_of("penalty", text, ("none", "birkhoff")) == "birkhoff" else None
    words = re.split(r"[\s,;]+(?=[\w-]+=)", re.sub(r"\s*=\s*", "=", text.strip()))
    names, settings = [field.name for field in fields(Birkhoff)], parse_options(words)
    return Birkhoff(**{one_of("setting of the penalty", name, names): value for name, value in settings.items()})
