"""The parts of an interactive page, as HTML. Each carries its own numbers, and `elements.js` draws them.

A figure or a text may follow a control. Python then computes it for every setting of that control, and the browser
only chooses among the results. Every function here escapes its text, so users' text stays text.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import plotly.graph_objects as go
from markupsafe import Markup
from plotly.io.json import to_json_plotly

from permlab.figures.theme import CONFIG

Figure: TypeAlias = go.Figure | Mapping[str, Any]
"""A plotly figure, or its `data` and `layout` in a dictionary."""
Numbers = Mapping[str, Any]


def chart(figure: Figure, name_curves: bool = False) -> Markup:
    """A plotly figure. With `name_curves` it gets a legend, for a figure whose own page has drawn one beside it."""
    numbers = _plain(figure)
    if name_curves and len(numbers["data"]) > 1 and all(trace.get("name") for trace in numbers["data"]):
        numbers["layout"]["showlegend"] = True
    return _figure("chart", numbers | {"config": CONFIG}, numbers["layout"].get("height", 400))


def charts(control: str, figures: Sequence[go.Figure]) -> Markup:
    """A plotly figure for each setting of a control. They share one template."""
    variants = [_plain(figure) for figure in figures]
    templates = [variant["layout"].pop("template") for variant in variants]
    common = {"layout": {"template": templates[0]}, "config": CONFIG}
    return _figure("chart", common, max(figure.layout.height for figure in figures), control, variants)


def curves_until(control: str, figure: go.Figure, steps: Sequence[int]) -> Markup:
    """A figure over the steps of a training. All that comes after the step which the control chooses is pale."""
    last = max([*steps, *(max(trace.x, default=0) for trace in figure.data)])
    height = {"yref": "paper", "y0": 0, "y1": 1}
    veil = height | {"type": "rect", "x1": last, "fillcolor": "white", "opacity": 0.8, "line": {"width": 0}}
    line = height | {"type": "line", "line": {"color": "#8A919C", "width": 1}}
    variants = [{"layout": {"shapes": [veil | {"x0": step}, line | {"x0": step, "x1": step}]}} for step in steps]
    variants[-1]["layout"]["shapes"][0]["x0"] = last  # At the end nothing is pale, also of another run that is longer.
    return _figure("chart", _plain(figure) | {"config": CONFIG}, figure.layout.height, control, variants)


def picture(kind: str, data: Numbers, height: int, state: Numbers | None = None) -> Markup:
    """The `explorer` of `explorer_data`, or the `turntable` of `turntable_data`. Its controls start at `state`."""
    return _figure(kind, {**data, "state": state or {}}, height)


def turntables(pictures: Sequence[Numbers], height: int, state: Numbers | None = None) -> Markup:
    """Several results of `turntable_data` for the same points, with a menu of their labels."""
    first, labels = pictures[0], [each["label"] for each in pictures]
    variants = [{name: value for name, value in each.items() if value != first[name]} for each in pictures]
    choice = menu("output", "Output that colours the sphere", labels) if len(pictures) > 1 else ""
    return joined([choice, _figure("turntable", {**first, "state": state or {}}, height, "output", variants)])


def explorer_by_frame(control: str, data: Numbers, height: int) -> Markup:
    """The permutohedron of `explorer_data` with one panel. The control chooses among the frames of that panel."""
    (panel,) = data["panels"]
    variants = [{"panels": [panel | {"frames": [frame]}]} for frame in panel["frames"]]
    return _figure("explorer", {**data, "panels": []}, height, control, variants)


def explorer_as_control(control: str, data: Numbers, settings: Sequence[int | None], height: int) -> Markup:
    """A permutohedron on which a click sets a control. `settings` has the setting for each vertex, or None."""
    return _figure("explorer", {**data, "choices": list(settings)}, height, control)


def switch(control: str, contents: Iterable[str]) -> Markup:
    """One of the `contents` for each setting of a control. They may hold figures and controls of their own."""
    templates = joined(Markup("<template>{}</template>").format(each) for each in contents)
    return Markup('<permlab-switch follows="{}">{}<div></div></permlab-switch>').format(control, templates)


def slider(name: str, label: str, texts: Sequence[str], play: bool = True) -> Markup:
    """A control with a setting for each text. It starts at the last. Its Play button goes through all of them."""
    inside = Markup(
        '<label>{0} <input type="range" max="{1}" value="{1}" autocomplete="off"></label><output>{2}</output>{3}'
    ).format(label, len(texts) - 1, switch(name, texts), _button("play", "Play") if play else "")
    return _control(name, len(texts), len(texts) - 1, inside)


def menu(name: str, label: str, texts: Sequence[str], start: int = 0) -> Markup:
    """A control with a setting for each text."""
    options = joined(Markup('<option value="{}">{}</option>').format(*each) for each in enumerate(texts))
    return _control(name, len(texts), start, Markup("<label>{} <select>{}</select></label>").format(label, options))


def tabs(name: str, texts: Sequence[str]) -> Markup:
    """A control with a button for each text."""
    buttons = (Markup('<button type="button" value="{}">{}</button>').format(*each) for each in enumerate(texts))
    return _control(name, len(texts), 0, joined(buttons))


def stepper(name: str, label: str, count: int, start: int = 0) -> Markup:
    """A control with a button that goes to the next of `count` settings, and one that goes back to the first."""
    return _control(name, count, start, _button("next", label) + _button("first", "Start again"))


def row(*columns: str, widths: Sequence[int] = ()) -> Markup:
    """Parts side by side, in proportion to their `widths`. On a narrow screen they stand below each other."""
    shares = widths or [1] * len(columns)
    cells = (Markup('<div style="flex-grow: {}">{}</div>').format(*each) for each in zip(shares, columns, strict=True))
    return Markup('<div class="row">{}</div>').format(joined(cells))


def heading(text: str) -> Markup:
    return Markup("<h2>{}</h2>").format(text)


def small(text: str) -> Markup:
    return Markup('<p class="small">{}</p>').format(text)


def notice(text: str) -> Markup:
    return Markup('<p class="notice">{}</p>').format(text)


def readings(numbers: Mapping[str, str]) -> Markup:
    """Numbers in large type, each under its name."""
    return row(*(Markup('<div class="number">{}<b>{}</b></div>').format(*each) for each in numbers.items()))


def swatches(entries: Iterable[tuple[str, str]]) -> Markup:
    """A legend of names, each with its colour."""
    items = (Markup('<span><i style="background: {1}"></i>{0}</span> ').format(*entry) for entry in entries)
    return Markup('<div class="swatches">{}</div>').format(joined(items))


def joined(parts: Iterable[str]) -> Markup:
    return Markup("").join(parts)


def _plain(figure: Figure) -> dict[str, Any]:
    """The table in a figure's `meta` may hold numbers that are not drawn, so it is left out."""
    whole = figure.to_dict() if isinstance(figure, go.Figure) else figure
    return {"data": whole["data"], "layout": {name: each for name, each in whole["layout"].items() if name != "meta"}}


def _figure(kind: str, data: Numbers, height: int, control: str = "", variants: Sequence[Numbers] = ()) -> Markup:
    text = to_json_plotly({"data": data, "variants": variants}, engine="json")
    numbers = Markup(text.replace("<", "\\u003c"))  # so that no name can end the script
    return Markup(
        '<permlab-figure kind="{}" follows="{}" style="height: {}px">'
        '<script type="application/json">{}</script></permlab-figure>'
    ).format(kind, control, height, numbers)


def _control(name: str, count: int, start: int, inside: Markup) -> Markup:
    element = Markup('<permlab-control name="{}" count="{}" setting="{}">{}</permlab-control>')
    return element.format(name, count, start, inside)


def _button(action: str, label: str) -> Markup:
    return Markup('<button type="button" name="{}">{}</button>').format(action, label)
