"""The dashboard's interactive picture of rotations, in a notebook."""

import json
import os
from collections.abc import Mapping
from typing import Any

from anywidget import AnyWidget
from IPython.display import display
from torch import Tensor
from traitlets import Dict, Int

from permlab.diagnosis.orientations import orientations
from permlab.diagnosis.responses import Orientations
from permlab.figures.rotations import orientations_figure
from permlab.figures.turntable import source, turntable_data
from permlab.lessons.display import PLOTLY, TURNTABLE

_SCRIPT, _STYLE = source()
_RENDER = """
export default {
  render({ model, el }) {
    const element = el.appendChild(document.createElement("div"));
    element.style.height = "500px";
    const picture = new Turntable(element, ({ roll }) => {
      if (roll === undefined) return;
      model.set("roll", roll);
      model.save_changes();
    });
    const draw = () => picture.show(model.get("picture"));
    model.on("change:picture", draw);
    draw();
  },
};
"""


class _Turntable(AnyWidget):
    _esm, _css = _SCRIPT + _RENDER, _STYLE
    picture = Dict().tag(sync=True)
    roll = Int().tag(sync=True)


def explore_rotations(models: Mapping[str, Any], inputs: Any, atoms: Tensor | None = None, **options: Any) -> None:
    """Show points that you can turn with the mouse, and what some models return for them, in a notebook.

    Args:
        models: A dictionary from a title to a model. The models must return outputs of the same names and shapes.
        inputs: A batch, as `orientations` takes it.
        atoms: For a molecule in ångström, the `(n,)` atomic numbers. They only change how the points are drawn.
        **options: Further arguments of `orientations`, such as `group` or `example`. A slider sets the roll.

    >>> import torch
    >>> explore_rotations({"height": lambda x: x[..., 2].amax(1)}, torch.randn(1, 5, 3))  # doctest: +ELLIPSIS
    <...Turntable...>
    """

    def views(roll: int) -> dict[str, Orientations]:
        arguments: dict[str, Any] = options | {"roll": roll}
        return {title: orientations(model, inputs, **arguments) for title, model in models.items()}

    def draw(roll: int) -> None:
        widget.picture = turntable_data(views(roll), atoms=atoms)

    if os.environ.get("PERMLAB_STILLS"):
        print("[Run this cell to turn the points with the mouse. Shown are the spheres, as flat maps.]")
        unrolled = views(0)
        still = json.loads(orientations_figure(unrolled).to_json())
        return display({PLOTLY: still, TURNTABLE: turntable_data(unrolled, atoms=atoms)}, raw=True)
    widget = _Turntable()
    draw(0)
    widget.observe(lambda change: draw(change.new), "roll")
    return display(widget)
