"""The one writer of whole HTML pages. A page works offline, and holds only the scripts that its elements need."""

import gzip
from base64 import b64encode
from functools import cache
from pathlib import Path

from markupsafe import Markup
from plotly.offline import get_plotlyjs

from permlab.figures import chart, explorer, turntable

PLOTLY_FILE = "plotly.min.js"
_SCRIPTS = {
    "chart": (chart.source, "showChart"),
    "explorer": (explorer.source, "Explorer"),
    "turntable": (turntable.source, "Turntable"),
}
"""For each kind of figure, the script with which the dashboard draws it, and the name that this script defines."""
_DOCUMENT = Markup("""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{style}</style>
</head>
<body{wide}>{body}{scripts}</body>
</html>
""")


def document(title: str, body: Markup, *, wide: bool = False, style: str = "", plotly: str | None = None) -> str:
    """Make a whole page.

    Args:
        title: The name of the browser's tab.
        body: The content. It may hold the parts that `elements` makes.
        wide: Whether the content fills the screen's width. Otherwise it is a column of text.
        style: More rules of CSS.
        plotly: The relative address of a copy of `plotly_script`, for a folder of pages that share one. By default a
            page with a plotly figure carries its own copy.
    """
    kinds = [kind for kind in _SCRIPTS if f'<permlab-figure kind="{kind}"' in body]
    scripts, styles = [], [_read("document.css")]
    for kind in kinds:
        source, name = _SCRIPTS[kind]
        script, own_style = source()
        scripts.append(f"{kind}: (() => {{\n{script}\nreturn {name};\n}})()")  # Each keeps its names to itself.
        styles.append(own_style)
    ending = _plotly_source(plotly) if "chart" in kinds else Markup()
    if "<permlab-" in body:
        ending += Markup(f"<script>{{\nconst SCRIPTS = {{{', '.join(scripts)}}};\n{_read('elements.js')}}}</script>")
    width = Markup(' class="wide"') if wide else ""
    return str(
        _DOCUMENT.format(title=title, style=Markup("".join(styles) + style), wide=width, body=body, scripts=ending)
    )


def plotly_script() -> str:
    """The content of `PLOTLY_FILE`."""
    return str(get_plotlyjs())


def _plotly_source(address: str | None) -> Markup:
    if address is not None:
        return Markup('<script id="plotly-source" type="text/plain" data-address="{}"></script>').format(address)
    return Markup('<script id="plotly-source" type="text/plain">{}</script>').format(_packed_plotly())


@cache
def _packed_plotly() -> str:
    """Compressed, plotly.js takes 40% of its size, even in base 64."""
    return b64encode(gzip.compress(plotly_script().encode(), compresslevel=6, mtime=0)).decode()


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
