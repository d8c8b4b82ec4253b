"""Write the solved notebooks, as they are stored, to static pages that need no network and no Python: `make html`."""

import re
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

import mistune
from latex2mathml.converter import convert
from markupsafe import Markup
from pygments import highlight  # type: ignore[import-untyped]
from pygments.formatters import HtmlFormatter  # type: ignore[import-untyped]
from pygments.lexers import PythonLexer  # type: ignore[import-untyped]
from stored_figures import kept_numbers

from permlab.lessons.editions import SOLUTION, course
from permlab.reports import elements
from permlab.reports.document import PLOTLY_FILE, document, plotly_script

PICTURE_HEIGHT = 480
ASKS_FOR_A_KERNEL = re.compile(r"(?m)^\[Run this cell.*\n?")
SECTION = re.compile(r'(?s)<h([12]) id="(.*?)">(.*?)</h\1>(.*?)(?=<h[12] |\Z)')
STYLE = """
body { max-width: 59rem; margin: 1.5rem auto; padding: 0 1rem; font: 17px/1.55 system-ui, sans-serif; color: #222831 }
a { color: #0072b2 } img { max-width: 100% } nav { display: flex; justify-content: space-between; margin: 1rem 0 }
pre { padding: 0.5rem 0.8rem; margin: 0.5rem 0; overflow-x: auto; font-size: 0.8rem; line-height: 1.4 }
.output { border-left: 3px solid #e8ebef; white-space: pre-wrap } p code, li code { font-size: 0.88em }
table { border-collapse: collapse } td, th { padding: 3px 11px; border-bottom: 1px solid #e8ebef; text-align: left }
math { font-family: "Cambria Math", "STIX Two Math", "Latin Modern Math", "DejaVu Math TeX Gyre", math }
math[display="block"] { margin: 1rem 0 } summary { cursor: pointer; color: #0072b2 }
"""


class Renderer(mistune.HTMLRenderer):
    """Formulas become MathML, which browsers draw by themselves."""

    def inline_math(self, text: str) -> str:
        return convert(text)

    def block_math(self, text: str) -> str:
        return convert(text, display="block")

    def heading(self, text: str, level: int, **attributes: Any) -> str:
        """Its anchor lets the site's search lead to it."""
        anchor = re.sub(r"\W+", "-", Markup(text).striptags().lower()).strip("-")
        return f'<h{level} id="{anchor}">{text}</h{level}>\n'

    def link(self, text: str, url: str, title: str | None = None) -> str:
        return super().link(text, re.sub(r"\.ipynb$", ".html", url), title)


markdown = mistune.create_markdown(renderer=Renderer(escape=False), plugins=["math", "table"])


def code(source: str) -> str:
    return highlight(source, PythonLexer(), HtmlFormatter())


def cell_html(cell: dict[str, Any], caption: str) -> str:
    source = "".join(cell["source"])
    if cell["cell_type"] == "markdown":
        return str(markdown(source))
    is_live = any((kept := kept_numbers(output)) and kept[0] != "chart" for output in cell["outputs"])
    shown = code(source) + "".join(output_html(output, caption, is_live) for output in cell["outputs"])
    if SOLUTION.search(source):
        return code(SOLUTION.sub(r"\1...", source)) + f"<details><summary>Solution</summary>{shown}</details>"
    return shown


def output_html(output: dict[str, Any], caption: str, is_live: bool) -> str:
    """A figure is live if the notebook has kept its numbers. Its PNG is then for a browser that runs no scripts."""
    data = {kind: "".join(content) for kind, content in output.get("data", {}).items()}
    if "image/png" in data:
        still = f'<img alt="{escape(caption)}" src="data:image/png;base64,{data["image/png"]}">'
        if (kept := kept_numbers(output)) is None:
            return still
        kind, numbers = kept
        live = elements.chart(numbers) if kind == "chart" else elements.picture(kind, numbers, PICTURE_HEIGHT)
        return f"{live}<noscript>{still}</noscript>"
    text = data.get("text/plain") or "".join(output.get("text", ""))
    text = ASKS_FOR_A_KERNEL.sub("", text) if is_live else text
    return data.get("text/html") or (f'<pre class="output">{escape(text)}</pre>' if text else "")


def course_pages(site: str = "") -> dict[str, str]:
    """The HTML of each lesson and of their index, by file name.

    `site` is the relative address of the manual's site, if the pages are a part of it. plotly.js is in that folder.
    """

    def page(title: str, body: str) -> str:
        style = STYLE + HtmlFormatter().get_style_defs(".highlight")
        return document(title, Markup(body), style=style, plotly=site + PLOTLY_FILE)

    pages, contents = {}, []
    manual = f'<a href="{site}index.html">The manual</a>' if site else ""
    back = f'<nav><a href="index.html">The permlab course</a>{manual}</nav>'
    for name, notebook in course().items():
        cells, file = notebook["cells"], Path(name).with_suffix(".html")
        first_lines = ["".join(cell["source"]).partition("\n")[0] for cell in cells]
        title = first_lines[0].removeprefix("# ")
        body = "\n".join(map(cell_html, cells, [re.sub(r"[*$]", "", line) for line in (*first_lines[1:], "")]))
        pages[file.name] = page(title, back + body + back)
        contents.append(f'<li><a href="{file}">{escape(title)}</a></li>')
    note = (
        "You can zoom into the figures of these pages, and turn the solids. A slider that runs Python is shown at its "
        "first setting. To move it, run <code>permlab notebooks</code>."
    )
    index = f"<nav>{manual}</nav><h1>The permlab course</h1><p>{note}</p><ul>{''.join(contents)}</ul>"
    return pages | {"index.html": page("The permlab course", index)}


def search_entries() -> Iterator[dict[str, str]]:
    """The location, the title and the text of each section of each lesson, for the site's search."""
    for name, notebook in course().items():
        file = Path(name).with_suffix(".html").name
        prose = "".join(cell_html(cell, "") for cell in notebook["cells"] if cell["cell_type"] == "markdown")
        for level, anchor, title, text in SECTION.findall(prose):
            location = file if level == "1" else f"{file}#{anchor}"
            title, text = (escape(Markup(each).striptags(), quote=False) for each in (title, text))
            yield {"location": location, "title": title, "text": f"<p>{text}</p>"}


def build(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in (course_pages() | {PLOTLY_FILE: plotly_script()}).items():
        (folder / name).write_text(content, encoding="utf-8")
    print(f"Open {(folder / 'index.html').absolute()}")


if __name__ == "__main__":
    build(Path(sys.argv[1]))
