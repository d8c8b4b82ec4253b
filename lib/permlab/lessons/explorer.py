"""The dashboard's interactive permutohedron, in a notebook."""

import os
from collections.abc import Mapping, Sequence

from anywidget import AnyWidget
from IPython.display import display
from torch import Tensor
from traitlets import Dict

from permlab.diagnosis.landscape import landscape
from permlab.diagnosis.lists import ListRecord
from permlab.figures.explorer import explorer_data, frame_data, source
from permlab.figures.prompts import answers_data
from permlab.lessons.display import EXPLORER
from permlab.symmetry import Batch, Model
from permlab.symmetry.batches import as_batch

_SCRIPT, _STYLE = source()
_RENDER = """
export default {
  render({ model, el }) {
    const element = el.appendChild(document.createElement("div"));
    element.style.height = "440px";
    const explorer = new Explorer(element), show = () => explorer.show(model.get("picture"));
    model.on("change:picture", show);
    show();
  },
};
"""


class ExplorerWidget(AnyWidget):
    _esm, _css = _SCRIPT + _RENDER, _STYLE
    picture = Dict().tag(sync=True)


def explore_permutohedron(
    models: Mapping[str, Model],
    inputs: Tensor | Batch | Sequence[object],
    positions: Sequence[int],
    label: str = "output",
) -> None:
    """Show models on an interactive permutohedron in a notebook.

    Each vertex is one order of the input, coloured by the model's output. The controls choose a vertex, and the length
    ε of a step from it. If every model has a positional encoding, the arrows move that, and a menu offers the input.

    Args:
        models: A dictionary from a title to a model. Each model must return one number for an example.
        inputs: A batch of one example, as a tensor or nested list of shape `(1, n, ...)`, or as `Sets` or `Graphs`.
        positions: The three or four positions to permute, counted from 0.
        label: The name of the output, for the colour bar.

    >>> explore_permutohedron({"last": lambda x: x[:, -1]}, [[1.0, 2.0, 3.0]], [0, 1, 2])  # doctest: +ELLIPSIS
    <...Explorer...>
    """
    example = as_batch(inputs)
    views = {title: landscape(model, example, positions, faces=False) for title, model in models.items()}
    frames = [(title, [frame_data(models[title], example, view)]) for title, view in views.items()]
    _show(explorer_data(next(iter(views.values())), example, frames, label))


def explore_answers(record: ListRecord) -> None:
    """Show the answer to a list in each of its orders, on an interactive permutohedron in a notebook.

    Args:
        record: One of the `records` of an `OrderEffect`. It must have three or four items that are not pinned.

    >>> from permlab import order_effect
    >>> effect = order_effect(lambda items: 0, [["tea", "milk", "jam"]], progress=False)
    >>> explore_answers(effect.records[0])  # doctest: +ELLIPSIS
    <...Explorer...>
    """
    _show(answers_data(record) | {"hasKey": True})


def _show(picture: dict[str, object]) -> None:
    if os.environ.get("PERMLAB_STILLS"):
        print("[Run this cell to get its controls. Shown at the given order.]")
        display({EXPLORER: picture}, raw=True)
    else:
        display(ExplorerWidget(picture=picture))
