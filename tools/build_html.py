"""Write the solved notebooks, as they are stored, to static pages that need no network and no script: `make html`."""

import re
import sys
from html import escape
from pathlib import Path
from typing import Any

import mistune
from latex2mathml.converter import convert
from pygments import highlight  # type: ignore[import-untyped]
from pygments.formatters import HtmlFormatter  # type: ignore[import-untyped]
from pygments.lexers import PythonLexer  # type: ignore[import-untyped]

from permlab.lessons.editions import SOLUTION, course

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

    def link(self, text: str, url: str, title: str | None = None) -> str:
        return super().link(text, re.sub(r"\.ipynb$", ".html", url), title)


markdown = mistune.create_markdown(renderer=Renderer(escape=False), plugins=["math", "table"])


def code(source: str) -> str:
    return highlight(source, PythonLexer(), HtmlFormatter())


def cell_html(cell: dict[str, Any], caption: str) -> str:
    source = "".join(cell["source"])
    if cell["cell_type"] == "markdown":
        return str(markdown(source))
    shown = code(source) + "".join(output_html(output, caption) for output in cell["outputs"])
    if SOLUTION.search(source):
        return code(SOLUTION.sub(r"\1...", source)) + f"<details><summary>Solution</summary>{shown}</details>"
    return shown


def output_html(output: dict[str, Any], caption: str) -> str:
    data = {kind: "".join(content) for kind, content in output.get("data", {}).items()}
    if "image/png" in data:
        return f'<img alt="{escape(caption)}" src="data:image/png;base64,{data["image/png"]}">'
    text = data.get("text/plain") or "".join(output.get("text", ""))
    return data.get("text/html") or f'<pre class="output">{escape(text)}</pre>'


def page(title: str, body: str) -> str:
    style = STYLE + HtmlFormatter().get_style_defs(".highlight")
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
    return f'<!doctype html><html lang="en">{head}<title>{escape(title)}</title><style>{style}</style>{body}</html>\n'


def course_pages() -> dict[str, str]:
    """The HTML of each lesson and of their index, by file name."""
    pages = {}
    contents, back = [], '<nav><a href="index.html">The permlab course</a></nav>'
    for name, notebook in course().items():
        cells, file = notebook["cells"], Path(name).with_suffix(".html")
        first_lines = ["".join(cell["source"]).partition("\n")[0] for cell in cells]
        title = first_lines[0].removeprefix("# ")
        body = "\n".join(map(cell_html, cells, [re.sub(r"[*$]", "", line) for line in (*first_lines[1:], "")]))
        pages[file.name] = page(title, back + body + back)
        contents.append(f'<li><a href="{file}">{escape(title)}</a></li>')
    note = "These pages show each control at its first setting. To move them, run <code>permlab notebooks</code>."
    index = f"<h1>The permlab course</h1><p>{note}</p><ul>{''.join(contents)}</ul>"
    return pages | {"index.html": page("The permlab course", index)}


def build(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in course_pages().items():
        (folder / name).write_text(content, encoding="utf-8")
    print(f"Open {(folder / 'index.html').absolute()}")


if __name__ == "__main__":
    build(Path(sys.argv[1]))
