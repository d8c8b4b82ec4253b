"""Birkhoff regularization (Murphy 2021, Chapter 5). docs/birkhoff.md is the guide."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Literal, Self

import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_generator, number, one_of, whole_number
from permlab._core.parsing import parse_options
from permlab._core.tensors import fresh_generator
from permlab.birkhoff.polytope import random_swap_orders
from permlab.birkhoff.schemes import SCHEMES, soft_permutations
from permlab.birkhoff.shuffles import Shuffler
from permlab.birkhoff.sites import Site
from permlab.birkhoff.steps import step_terms
from permlab.calling import Declared, is_plain_batch
from permlab.calling.declarations import Axes
from permlab.calling.isolation import is_built_in
from permlab.calling.offers import require_elements_first
from permlab.symmetry import Model, on_model_device
from permlab.symmetry.batches import OutputKinds
from permlab.symmetry.orders import shuffling_orders

STYLES = ("finite-differences", "tangent-prop", "projected-gradient", "shuffle")
MAX_TANGENTS = 100
SMALL_STEPS: dict[str, Any] = {"style": "finite-differences", "scheme": "segment", "epsilon": 0.01}
"""The settings of Murphy (2021). They replace each `auto` once a user has said anything about the step."""
_STEP_STRENGTH, _SHUFFLE_STRENGTH = 16.0, 0.5
"""The default λ for a small step on a positional encoding, and for a shuffle."""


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

    If you set none of `epsilon`, `style`, `scheme` and `on`, the style is `shuffle` at λ / 32, which is zero if the
    model is invariant. Only permlab's own `transformer` gets the small steps of Murphy (2021) on its positional
    encoding. If you set one of the four, the others default to `finite-differences`, `segment` and ε = 0.01.

    Pass the penalty to `train`, or add `penalty(model, x)` to your own loss.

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
    >>> float(Birkhoff()(lambda x: x.amax(1), x))  # the maximum is invariant
    0.0
    """

    strength: float = _STEP_STRENGTH
    epsilon: float | Literal["auto"] | None = "auto"
    _: KW_ONLY
    style: str = "auto"
    scheme: str = "auto"
    on: str = "auto"
    measure: str = "prediction"
    tangents: int = 1
    temperature: float = 1.0
    warmup: float = 0.0

    def __post_init__(self) -> None:
        step = {
            "style": one_of("style", self.style, ("auto", *STYLES)),
            "scheme": one_of("scheme", self.scheme, ("auto", *SCHEMES)),
            "epsilon": self.epsilon,
        }
        if any(value != "auto" for value in (*step.values(), self.on)):
            step = _checked_step(step)
        checked = step | {
            "strength": number("the strength λ", self.strength),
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
    def shuffling(cls, strength: float = _SHUFFLE_STRENGTH, **settings: Any) -> Self:
        """The penalty to try first on your own model. It compares each example with a shuffled copy of it.

        It needs no knowledge of the model, and takes all inputs that `audit` takes. It is zero for an invariant model,
        also for one with dropout. For the least error, plain training on `permlab.shuffled(x)` is the better choice.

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

    def for_model(self, model: Model, inputs: object = None) -> Self:
        """The penalty that is computed for a model. It is this one, unless the style is `auto`.

        Args:
            model: The model.
            inputs: Its inputs, if they are at hand. Only `Sets`, `Graphs` and a tensor can take a small step.

        Returns:
            A penalty with a definite style, scheme and ε.

        >>> Birkhoff().for_model(torch.nn.Linear(3, 1)) == Birkhoff.shuffling()
        True
        """
        if self.style != "auto":
            return self
        # Only of permlab's transformer is it known that the positional encoding is its one way to depend on order.
        if is_built_in(model) and getattr(model, "encoding_per_example", False) and is_plain_batch(inputs):
            return replace(self, **SMALL_STEPS)
        return replace(self, style="shuffle", strength=self.strength * _SHUFFLE_STRENGTH / _STEP_STRENGTH)

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that build this penalty again. Those that have their default value are left out."""
        usual = {field.name: field.default for field in fields(self)}
        if self.style != "auto":
            usual |= SMALL_STEPS | {"style": "auto"}
        return {name: getattr(self, name) for name, value in usual.items() if getattr(self, name) != value}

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
        axes: Axes = None,
        returns: Axes = None,
        ordered: bool | str | Sequence[str] = (),
        progress: float = 1.0,
        seed: Seed | None = None,
    ) -> Tensor:
        """The mean penalty of a batch. The model's state, such as the statistics of a batch norm, is not changed.

        Args:
            model: It returns a tensor, or a tuple or a dictionary of tensors.
            inputs: `Sets`, `Graphs`, a tensor of shape `(batch, n, ...)`, or any other batch that `audit` takes:
                a tuple or a mapping of arguments, or a PyG graph. Those others can only be shuffled.
            output: `invariant`, or `equivariant` for an output with a row for each element. `auto` finds that out by
                trials on the model. If they cannot tell, `(batch, n, d)` is equivariant and `(batch, n)` is invariant.
                For several outputs it may be a tuple or a dictionary of these words, in which `ignored` leaves one out.
            axes: The axes of the inputs, as for `audit`. Without it they are inferred from the first batch.
            returns: The axes of the outputs, as for `audit`.
            ordered: The axes that are not shuffled, as for `audit`. Pass False to shuffle tokens such as `input_ids`.
            progress: The share of training that is done, for `warmup`.
            seed: A number or a `torch.Generator`, which fixes the draw. By default every call draws new matrices, and
                `torch.manual_seed` fixes them as it fixes dropout.

        Returns:
            A scalar, to be added to the loss.
        """
        declared = Declared(axes, ordered, returns)
        return _evaluate(self, model, inputs, declared, output, progress, seed, for_training=False)[1]

    def with_outputs(
        self,
        model: Model,
        inputs: object,
        *,
        output: OutputKinds = "auto",
        axes: Axes = None,
        returns: Axes = None,
        ordered: bool | str | Sequence[str] = (),
        progress: float = 1.0,
        seed: Seed | None = None,
    ) -> tuple[Any, Tensor]:
        """Compute the model's outputs together with the penalty, which saves one pass through the model.

        It takes the same arguments as a call of the penalty. Use it in place of your own call of the model.

        Returns:
            The outputs for the inputs as they were given, and the penalty.
        """
        declared = Declared(axes, ordered, returns)
        return _evaluate(self, model, inputs, declared, output, progress, seed, for_training=True)

    def strength_at(self, progress: float) -> float:
        """λ when the share `progress` of training is done."""
        return self.strength * (min(1.0, number("progress", progress) / self.warmup) if self.warmup else 1.0)

    @property
    def _step(self) -> dict[str, Any]:
        """The style, the scheme and ε of `draw` and `terms`. These two take a step whatever the model is."""
        return SMALL_STEPS if self.style == "auto" else {name: getattr(self, name) for name in SMALL_STEPS}

    def draw(self, mask: Tensor, seed: Seed, dtype: torch.dtype = torch.float32) -> list[Tensor]:
        """For each tangent, a `(batch, n, n)` soft permutation of each example in a `(batch, n)` mask."""
        generator, epsilon, scheme = as_generator(seed), self._step["epsilon"], self._step["scheme"]
        return [
            soft_permutations(mask, epsilon, scheme, temperature=self.temperature, seed=generator, dtype=dtype)
            for _ in range(self.tangents)
        ]

    def site(self, model: Model, inputs: Any, output: Any = "invariant", returns: Axes = None) -> Site:
        """The place in a model at which this penalty's soft permutations act."""
        on = "input" if self.acts_only_on_input else self.on
        return Site(model, on_model_device(model, inputs), on, self.measure, output, returns)

    def terms(self, site: Site, draws: list[Tensor], for_training: bool = True) -> tuple[Any, list[Tensor]]:
        """The model's outputs and, for each draw, the `(batch,)` penalties at λ = 1."""
        return step_terms(site, self._step["style"], self._step["epsilon"], draws, for_training)


def _evaluate(
    penalty: Birkhoff,
    model: Model,
    inputs: Any,
    declared: Declared,
    output: Any,
    progress: float,
    seed: Seed | None,
    for_training: bool,
) -> tuple[Any, Tensor]:
    is_plain = is_plain_batch(inputs) and declared.axes is None and not declared.ordered
    if is_plain:
        require_elements_first(model, inputs)
    penalty = penalty.for_model(model, inputs if is_plain else {})
    strength, generator = penalty.strength_at(progress), fresh_generator(seed)
    if penalty.style == "shuffle" or not is_plain:
        is_difference = _takes_whole_steps(penalty, inputs)
        draw = random_swap_orders if is_difference and penalty.scheme == "segment" else shuffling_orders
        shuffler = Shuffler(model, inputs, declared, penalty.measure, output, is_plain)
        outputs, terms = shuffler.terms(
            penalty.tangents if strength else 0, draw, generator, for_training, is_difference
        )
    else:
        site = penalty.site(model, inputs, output, declared.returns)
        site.avoids_dropout = permutes(penalty) and not site.moves_weights
        is_double = any(values.dtype == torch.float64 for values in (site.batch.x, *site.tensors.values()))
        draws = penalty.draw(site.mask, generator, torch.float64 if is_double else torch.float32) if strength else []
        outputs, terms = penalty.terms(site, draws, for_training)
    means = [term.mean() for term in terms]
    return outputs, strength * (means[0] if len(means) == 1 else torch.stack(means).sum())


def permutes(penalty: Birkhoff) -> bool:
    """Whether a step ends at a true permutation, which an invariant model must get for nothing."""
    is_swap = penalty.scheme == "segment" and (penalty.epsilon is None or float(penalty.epsilon) >= 2)
    is_shuffle = penalty.scheme == "permutation" and penalty.epsilon is None
    return penalty.style == "finite-differences" and (is_swap or is_shuffle)


def _takes_whole_steps(penalty: Birkhoff, inputs: Any) -> bool:
    """Whether a finite difference takes true permutations, as it does on a PyG graph. Other steps are refused."""
    if penalty.style == "shuffle":
        return False
    if not hasattr(inputs, "stores"):
        raise PermlabError(
            f"the style {penalty.style} takes only Sets, Graphs or a tensor of shape (batch, n, ...), without axes or "
            "ordered; pass one of those, or use Birkhoff.shuffling()"
        )
    is_difference = penalty.style == "finite-differences" and penalty.scheme in ("segment", "permutation")
    if not is_difference or penalty.on not in ("auto", "input"):
        raise PermlabError(
            "a PyG batch lists its edges, so it can be permuted but not blended; use Birkhoff.shuffling(), or "
            "pass dense Graphs"
        )
    return True


def _checked_step(step: dict[str, Any]) -> dict[str, Any]:
    """The style, the scheme and ε, with a definite value in place of each `auto`."""
    step = {name: SMALL_STEPS[name] if value == "auto" else value for name, value in step.items()}
    if step["epsilon"] is None:
        return step
    # Where the largest ε grows with the size of a set, it can be checked only once the sets are known.
    reach = SCHEMES[step["scheme"]].reach
    most = float("inf") if reach(2) < reach(3) else reach(2)
    return step | {"epsilon": number("the distance ε", step["epsilon"], positive=True, most=most)}


def parse_penalty(text: str) -> Birkhoff | None:
    """Read `none`, `birkhoff`, `shuffling`, or the penalty's settings, as in `strength=4 scheme=center`."""
    if "=" not in text:
        named = {"none": None, "birkhoff": Birkhoff(), "shuffling": Birkhoff.shuffling()}
        return named[one_of("penalty", text, named)]
    words = re.split(r"[\s,;]+(?=[\w-]+=)", re.sub(r"\s*=\s*", "=", text.strip()))
    settings: dict[str, Any] = {}
    for word in words:
        ((name, value),) = parse_options([word]).items()
        name = one_of("setting of the penalty", name, (field.name for field in fields(Birkhoff)))
        is_layer = name in ("on", "measure")  # The name of a layer may look like a number, as 0.10 does.
        settings[name] = word.partition("=")[2] if is_layer else value
    return Birkhoff(**settings)


def penalty_text(penalty: Birkhoff | None) -> str:
    """The penalty as `parse_penalty` reads it. The strength is always named."""
    if penalty is None:
        return "none"
    settings = {"strength": penalty.strength} | penalty.arguments
    return " ".join(f"{name}={value}" for name, value in settings.items())
