"""Birkhoff regularization (Murphy 2021, Chapter 5). docs/birkhoff.md is the guide."""

import re
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_generator, borrowed_generators, number, one_of, whole_number
from permlab._core.kernels import plain_kernels
from permlab._core.nested import tensors_in
from permlab._core.parsing import parse_options
from permlab.birkhoff.gradient import projected_gradient
from permlab.birkhoff.polytope import distance_from_identity, random_swap_orders
from permlab.birkhoff.precision import HALF_TYPES, full_precision
from permlab.birkhoff.relabelling import is_pyg
from permlab.birkhoff.schemes import SCHEMES, soft_permutations
from permlab.birkhoff.shuffles import shuffler
from permlab.birkhoff.sites import Site
from permlab.symmetry import Model, on_model_device
from permlab.symmetry.batches import OutputKinds
from permlab.symmetry.orders import shuffling_orders

STYLES = ("finite-differences", "tangent-prop", "projected-gradient", "shuffle")
MAX_TANGENTS = 100
_SMALL_STEP = 0.5


@dataclass(frozen=True)
class Birkhoff:
    r"""Birkhoff regularization: a penalty that trains a model to depend less on order (Murphy, 2021, Chapter 5).

    It measures how much the model's output changes under a soft permutation of the input. A soft permutation is a
    doubly stochastic matrix D, and each example gets its own.

    | Style | Penalty on one example |
    |---|---|
    | `finite-differences` | $\lambda \lVert f(T_D x) - f(x) \rVert / \varepsilon$ |
    | `tangent-prop` | $\lambda \lVert J_f(x) \, (T_D x - x) / \varepsilon \rVert^2$ |
    | `projected-gradient` | $\lambda \lVert \Pi \nabla f(D x) \rVert$, for the input of a model on sets |
    | `shuffle` | $\lambda \lVert f(P x) - f(x) \rVert$, for a uniformly drawn permutation P of the input |

    For a model of your own, start with `Birkhoff.shuffling()`. The defaults here are the small steps of Murphy (2021),
    and were tuned for the built-in `transformer`. Pass the penalty to `train`, or add `penalty(model, x)` to your own
    loss.

    Args:
        strength: λ, the weight of the penalty in the loss.
        epsilon: ε, the Frobenius distance of D from the identity. At 2, the scheme `segment` gives an exact swap. With
            None, D is the scheme's target itself.
        style: How the change is measured. It is one of the four styles in the table.
        scheme: How D is drawn: `segment`, `center`, `permutation`, `sinkhorn` or `stick-breaking`. See
            `soft_permutations`.
        on: What D acts on: `input`, or the name of a parameter or of a layer. `auto` takes the model's attribute
            `positional_encoding`, which may be the encoding or its name, and otherwise the input.
        measure: What f is: `prediction`, or the name of a layer. `latent` takes the model's `latent_layer`.
        tangents: The penalty is summed over this many matrices for each example.
        temperature: For `sinkhorn` and `stick-breaking`. Near 0, their targets are almost permutations.
        warmup: The share of training over which λ rises linearly from 0 to `strength`.

    >>> penalty, x = Birkhoff(strength=1.0, epsilon=2.0), torch.tensor([[1.0, 5.0]])
    >>> float(penalty(lambda x: x.sum(1), x)), float(penalty(lambda x: x[:, 0], x))  # the second is |5 − 1| / 2
    (0.0, 2.0)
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
        # Where the largest ε grows with the size of a set, it can be checked only once the sets are known.
        grows_with_size = SCHEMES[scheme].reach(2) < SCHEMES[scheme].reach(3)
        reach = float("inf") if grows_with_size else SCHEMES[scheme].reach(2)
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
        if self.acts_only_on_input and self.on not in ("auto", "input"):
            raise PermlabError(f"the style {self.style} acts on the input, not on {self.on!r}; pass on='input'")

    @classmethod
    def shuffling(cls, strength: float = 0.5, **settings: Any) -> Self:
        """The setting to try first on your own model. It compares each example with a shuffled copy of it.

        It needs no knowledge of the model, is zero for an invariant one, and takes token ids and PyG batches.

        Args:
            strength: λ. The default suits cross-entropy, the L1 loss, and the squared error of standardised targets.
            **settings: `measure`, `tangents` and `warmup`, as for the class.

        Returns:
            A `Birkhoff` penalty with the style `shuffle`.

        >>> penalty, x = Birkhoff.shuffling(), torch.tensor([[1.0, 2.0, 4.0]] * 100)
        >>> float(penalty(lambda x: x.amax(1), x)), bool(penalty(lambda x: x[:, 0], x) > 0)
        (0.0, True)
        """
        return cls(strength, style="shuffle", **settings)

    @property
    def acts_only_on_input(self) -> bool:
        """Whether the style always acts on the input, so that `on` cannot name a parameter or a layer."""
        return self.style in ("projected-gradient", "shuffle")

    def __call__(
        self,
        model: Model,
        inputs: object,
        *,
        output: OutputKinds = "auto",
        progress: float = 1.0,
        seed: Seed | None = None,
    ) -> Tensor:
        """The mean penalty of a batch. The model's running statistics, as in batch norm, are not changed.

        Args:
            model: It returns a tensor, or a tuple or a dictionary of tensors.
            inputs: `Sets`, `Graphs`, a tensor of shape `(batch, n, ...)`, or a PyG `Data` or `Batch`.
            output: `invariant`, or `equivariant` for an output with a row for each element. `auto` takes the shape
                `(batch, n, d)`, and a row for each node or edge of a PyG batch, to be equivariant. For several outputs
                it may be a tuple or a dictionary of these words, in which `ignored` leaves one out.
            progress: The share of training that is done, for `warmup`.
            seed: By default every call draws new matrices, from the penalty's own generator, which starts at seed 0.

        Returns:
            A scalar, to be added to the loss.
        """
        return self._evaluate(model, inputs, output, progress, seed, for_training=False)[1]

    def with_outputs(
        self,
        model: Model,
        inputs: object,
        *,
        output: OutputKinds = "auto",
        progress: float = 1.0,
        seed: Seed | None = None,
    ) -> tuple[Any, Tensor]:
        """Compute the model's outputs together with the penalty, which saves one pass through the model.

        It takes the same arguments as a call of the penalty. Use it in place of your own call of the model.

        Returns:
            The outputs for the inputs as they were given, and the penalty.
        """
        return self._evaluate(model, inputs, output, progress, seed, for_training=True)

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

    def site(self, model: Model, inputs: Any, output: Any = "invariant") -> Site:
        """The place in a model at which this penalty's soft permutations act."""
        on = "input" if self.acts_only_on_input else self.on
        return Site(model, on_model_device(model, inputs), on, self.measure, output)

    def terms(self, site: Site, draws: list[Tensor], for_training: bool = True) -> tuple[Any, list[Tensor]]:
        """The model's outputs and, for each draw, the `(batch,)` penalties at λ = 1."""
        with full_precision(site.batch.x.device):
            return self._terms(site, draws, for_training)

    def _terms(self, site: Site, draws: list[Tensor], for_training: bool) -> tuple[Any, list[Tensor]]:
        changes = []
        for steps in draws:
            with borrowed_generators():  # Dropout then drops the same units in every pass.
                changes.append(_MEASURES[self.style](site, steps))
        # The two passes of a finite difference must be computed alike, or their rounding errors do not cancel.
        is_computed_alike = site.at_once and not (for_training and site.passes.widened)
        if self.style == "finite-differences" and draws and not is_computed_alike:
            with borrowed_generators():
                start = site.moved(draws[0], draws[0].new_zeros(len(site.batch)))
            outputs, _ = site.unmoved(for_training)
        else:
            outputs, start = site.unmoved(for_training)
        if draws:
            self._check_outputs(site, start)

        terms = [] if draws else [start[:, :0].sum(1)]  # a zero that `backward` accepts
        for steps, change in zip(draws, changes, strict=True):
            # A set of one element has no tangent: its length is 0, and so is its penalty.
            length = distance_from_identity(steps).to(change.dtype)
            scale = (length > 0) / length.clamp_min(1e-12)
            if self.style == "finite-differences":
                terms.append((change - site.expected(start, steps)).norm(dim=1) * scale)
            elif self.style == "tangent-prop":
                if site.has_equivariant_output:
                    values = start.to(change.dtype)
                    change = change - (site.expected(values, steps) - values)
                terms.append((change * scale[:, None]).square().sum(1))
            else:
                terms.append(change.norm(dim=1))
        return outputs, terms

    def _check_outputs(self, site: Site, start: Tensor) -> None:
        if self.style == "projected-gradient" and site.has_equivariant_output:
            raise PermlabError(
                "the projected gradient is defined for invariant outputs, and this one has a row for each element; "
                "choose another style, or pass output='invariant'"
            )
        is_small_step = self.style == "finite-differences" and self.epsilon and self.epsilon < _SMALL_STEP
        if is_small_step and start.dtype in HALF_TYPES:
            warnings.warn(
                f"the model itself rounds to {start.dtype}, in which a step of ε = {self.epsilon:g} is lost; "
                "use Birkhoff.shuffling()",
                stacklevel=2,
            )

    def _evaluate(
        self, model: Model, inputs: Any, output: Any, progress: float, seed: Seed | None, for_training: bool
    ) -> tuple[Any, Tensor]:
        strength = self.strength_at(progress)
        generator = self._stream if seed is None else as_generator(seed)
        if self.style == "shuffle" or is_pyg(inputs):
            count = self.tangents if strength else 0
            outputs, terms = self._permuted_terms(model, inputs, output, count, generator, for_training)
        else:
            site = self.site(model, inputs, output)
            is_double = any(values.dtype == torch.float64 for values in (site.batch.x, *site.tensors.values()))
            draws = self.draw(site.mask, generator, torch.float64 if is_double else torch.float32) if strength else []
            outputs, terms = self.terms(site, draws, for_training)
        return outputs, strength * torch.stack([term.mean() for term in terms]).sum()

    def _permuted_terms(
        self, model: Model, inputs: Any, output: Any, count: int, generator: torch.Generator, for_training: bool
    ) -> tuple[Any, list[Tensor]]:
        """As `terms`, for `count` true permutations. On a list of edges, a finite difference takes these too."""
        is_difference = self.style == "finite-differences" and self.scheme in ("segment", "permutation")
        if self.style != "shuffle" and not (is_difference and self.on in ("auto", "input")):
            raise PermlabError(
                "a PyG batch lists its edges, so it can be permuted but not blended; use Birkhoff.shuffling(), or "
                "pass dense Graphs"
            )
        batch = shuffler(model, inputs, self.measure, output)
        draw = random_swap_orders if is_difference and self.scheme == "segment" else shuffling_orders
        draws, passes = [draw(batch.mask, seed=generator) for _ in range(count)], []
        for orders in draws:
            with borrowed_generators():  # Dropout then drops the same units in every pass.
                passes.append(batch.shuffled(orders))
        outputs, given = batch.given(for_training)

        terms = [] if draws else [tensors_in(given)[0].flatten()[:0].sum()]  # a zero that `backward` accepts
        for orders, shuffled in zip(draws, passes, strict=True):
            distances = batch.distances(shuffled, given)
            if is_difference:  # ‖P − I‖² is twice the number of elements that move.
                moved = (orders != torch.arange(orders.shape[1], device=orders.device)).sum(1)
                distances = distances / (2 * moved).clamp_min(1).sqrt()
            terms.append(distances)
        return outputs, terms


def _derivative(site: Site, steps: Tensor) -> Tensor:
    """The Jacobian times T_D x − x, from backward passes alone."""
    with torch.enable_grad(), plain_kernels(site.batch.x.device):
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
    """Read `none`, `birkhoff`, `shuffling`, or the penalty's settings, as in `strength=4 scheme=center`."""
    if "=" not in text:
        named = {"none": None, "birkhoff": Birkhoff(), "shuffling": Birkhoff.shuffling()}
        return named[one_of("penalty", text, named)]
    words = re.split(r"[\s,;]+(?=[\w-]+=)", re.sub(r"\s*=\s*", "=", text.strip()))
    names, settings = [field.name for field in fields(Birkhoff)], parse_options(words)
    return Birkhoff(**{one_of("setting of the penalty", name, names): value for name, value in settings.items()})
