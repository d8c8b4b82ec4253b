"""A landscape whose tangents move a model's positional encoding, as the Birkhoff penalty does, and not its input.

Suppose that a model f(x, E) depends on order only through its encoding E. Then f(Px, E) = f(x, PᵀE) for every
permutation matrix P, so both landscapes have the same vertices. They differ between the vertices. A mixture Dx is
another set, for which even an invariant model may give another output. With DᵀE the set stays as it is.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from permlab._core import PermlabError
from permlab._core.copying import independent_copy
from permlab.birkhoff.penalty import Birkhoff
from permlab.birkhoff.sites import Site, declared_encoding
from permlab.diagnosis.landscape import Landscape, Reading
from permlab.diagnosis.orbits import Orbits
from permlab.diagnosis.rounding import rounding_level
from permlab.symmetry.batches import Model
from permlab.symmetry.orders import permutation_matrix


@dataclass(frozen=True, eq=False)
class EncodingReading(Reading):
    """Reads a model after the matrices have acted on its encoding. The penalty's own `Site` moves it."""

    def at(self, orbits: Orbits, matrices: Tensor) -> Tensor:
        if orbits.batch is None or (name := encoding_name(orbits.model)) is None:
            raise PermlabError(
                "only a module that names its positional_encoding, and takes a tensor or Sets, has tangents on that "
                "encoding; move the input instead"
            )
        batch = orbits.batch[self.example].trimmed()[[0] * len(matrices)]
        steps = torch.eye(batch.n, dtype=matrices.dtype).repeat(len(matrices), 1, 1)
        steps[:, self.positions[:, None], self.positions] = matrices.mT
        model = independent_copy(orbits.model).eval()  # A site replaces a parameter, and others may use the model.
        site = Site(model, batch, name, "prediction", "invariant")
        site.at_once = getattr(model.get_submodule(name.rpartition(".")[0]), "encoding_per_example", False)
        return site.moved(steps.to(batch.x.device))[:, self.entry or 0].cpu()


def encoding_name(model: Model) -> str | None:
    """The full name of the parameter that a model, or a module inside it, declares as its `positional_encoding`."""
    layers = model.named_modules() if isinstance(model, nn.Module) else ()
    declared = ((path, declared_encoding(layer)) for path, layer in layers)
    return next((f"{path}.{name}".lstrip(".") for path, name in declared if name != "input"), None)


def penalises_encoding(network: nn.Module, penalty: Birkhoff | None) -> bool:
    """Whether a penalty moves the network's positional encoding. With None, whether the default penalty would."""
    penalty, name = (penalty or Birkhoff()).for_model(network), declared_encoding(network)
    return name != "input" and not penalty.acts_only_on_input and penalty.on in ("auto", name.removeprefix("module."))


def on_encoding(model: Model, inputs: object, view: Landscape) -> Landscape:
    """Turn a landscape into one whose faces, tangents and walks move the model's positional encoding.

    Args:
        model: The module that `landscape` was given. Its attribute `positional_encoding` names the encoding.
        inputs: The inputs that `landscape` was given: a tensor or `Sets`.
        view: The result of `landscape`.

    Returns:
        A `Landscape` with the same vertices. It is refused if reordering the encoding does not give those outputs.

    >>> from permlab import landscape, load_run
    >>> model, x = load_run("recorded-max-transformer").model, torch.arange(10.0).view(1, 10, 1)
    >>> view = landscape(model, x, faces=False)
    >>> torch.equal(on_encoding(model, x, view).on_surface, view.on_surface)
    False
    """
    reading, orders = EncodingReading(**vars(view.reading)), permutation_matrix(view.polytope.orders)
    with Orbits(model, inputs, reading.manner).running() as orbits:
        try:
            at_vertices, on_surface = (reading.at(orbits, each) for each in (orders, view.surface.matrices))
        except PermlabError:
            raise
        except Exception as error:
            raise PermlabError(f"the model fails with another encoding ({error}); move the input instead") from error
    if (at_vertices - view.at_vertices).abs().max() > max(100 * rounding_level(view.at_vertices), view.spread / 100):
        raise PermlabError(
            "reordering the positional encoding does not have the effect of reordering the input, so the model also "
            "depends on order in another way; move the input instead"
        )
    return replace(view, on_surface=on_surface, reading=reading)
