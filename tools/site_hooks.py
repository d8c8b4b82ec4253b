"""What MkDocs needs beyond its plugins to make the site from docs/. `mkdocs.yml` names this file.

The pages in docs/ are plain Markdown, which also reads in the repository. These hooks add the reference from the
docstrings, bring in the files outside docs/ that the pages link to, put live figures in the place of screenshots, and
typeset the formulas.
"""

import html
import inspect
import json
import re
import warnings
from pathlib import Path
from typing import Any

from build_html import course_pages, search_entries
from latex2mathml.converter import convert
from live_pages import LIVE, address_of, live_pages
from markdown import Extension, Markdown
from markdown.preprocessors import Preprocessor
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from public_names import Topic, topics

from permlab.reports.document import PLOTLY_FILE, plotly_script

ROOT = Path(__file__).parents[1]
OUTSIDE_DOCS = {"data/README.md": "data-sets.md", "CHANGELOG.md": "changelog.md"}
"""Pages that lie elsewhere in the repository, with their names on the site."""
KEEPS_SCREENSHOTS = "dashboard.md"
"""This page describes the dashboard's own controls, which a live figure lacks."""
BEFORE_OTHER_PLUGINS = 100
AFTER_SEARCH_AND_BEFORE_OFFLINE = -50  # One plugin writes the search index at 0, and the other copies it at -100.
BEFORE_FENCED_CODE = 29  # Markdown runs preprocessors in falling priority, and that of fenced code is 25

FENCED_CODE_OR_DOCTEST = re.compile(r"(?ms)^```.*?^```|^(?P<doctest>>>> .*?)(?=\n\s*\n|\n*\Z)")
PICTURE = re.compile(r'<img alt="(?P<text>[^"]*)" src="(?P<file>[^"]+)" ?/?>')
FORMULA = re.compile(r'(?s)<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>')


class FenceDoctests(Preprocessor):
    """Markdown would read a docstring's `>>>` as three nested quotations, so mark such lines as code."""

    def run(self, lines: list[str]) -> list[str]:
        def fenced(match: re.Match[str]) -> str:
            return f"\n```pycon\n{match[0]}\n```" if match["doctest"] else match[0]

        return FENCED_CODE_OR_DOCTEST.sub(fenced, "\n".join(lines)).split("\n")


class Doctests(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        md.preprocessors.register(FenceDoctests(md), "doctests", BEFORE_FENCED_CODE)


@event_priority(BEFORE_OTHER_PLUGINS)
def on_config(config: MkDocsConfig) -> None:
    warnings.filterwarnings("ignore", ".*torch.jit.script.* is deprecated")  # PyTorch Geometric does this on import
    config["markdown_extensions"].append(Doctests())
    reference = next(part["Reference"] for part in config["nav"] if "Reference" in part)
    reference.insert(1, {"Python": [page_of(topic) for topic in topics()]})


def on_files(files: Files, config: MkDocsConfig) -> None:
    for topic in topics():
        files.append(File.generated(config, page_of(topic), content=reference_page(topic)))
    for path, name in OUTSIDE_DOCS.items():
        text = re.sub(r"\]\((\.\./)?docs/", "](", (ROOT / path).read_text(encoding="utf-8"))
        files.append(File.generated(config, name, content=text))
    for name, content in course_pages(site="../").items():
        files.append(File.generated(config, f"lessons/{name}", content=content))
    for name, content in (live_pages() | {PLOTLY_FILE: plotly_script()}).items():
        files.append(File.generated(config, name, content=content))


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """Point each link that leaves docs/ at the site's own copy."""
    if page.file.src_uri == "index.md":
        page.meta["hide"] = ["navigation", "toc"]  # The demo gets the whole width.
    if page.file.src_uri == "reference.md":
        for topic in topics():
            markdown = markdown.replace(f"](../lib/permlab/{topic.package})", f"]({page_of(topic)})")
            for name, thing in topic.names.items():
                markdown = markdown.replace(f"`{name}`", f"[`{name}`][{path_of(thing)}]")
    for path, name in OUTSIDE_DOCS.items():
        markdown = markdown.replace(f"](../{path}", f"]({name}")
    return re.sub(r"\]\(\.\./notebooks/([\w-]+)\.ipynb\)", r"](lessons/\1.html)", markdown)


def on_page_content(content: str, page: Page, files: Files, **_: Any) -> str:
    """Turn formulas into MathML, a screenshot into its live figure, and a docstring's docs/NAME.md into a link."""

    def live(match: re.Match[str]) -> str:
        if match["file"] not in LIVE or page.file.src_uri == KEEPS_SCREENSHOTS:
            return match[0]
        address = address_of(match["file"])
        frame = f'<iframe class="live" src="{address}" title="{match["text"]}"></iframe>'
        return f'{frame}<a href="{address}">Open it in the whole window</a>'

    def typeset(match: re.Match[str]) -> str:
        return convert(html.unescape(match[2]), display="block" if match[1] == "div" else "inline")

    def linked(match: re.Match[str]) -> str:
        target = files.get_file_from_path(match[1])
        if target is None:
            raise FileNotFoundError(f"a docstring on {page.file.src_uri} names {match[0]}, which does not exist")
        return f'<a href="{target.url_relative_to(page.file)}">{match[0]}</a>'

    if page.file.src_uri.startswith("reference/"):
        content = re.sub(r"\bdocs/([\w-]+\.md)", linked, content)
    return FORMULA.sub(typeset, PICTURE.sub(live, content))


@event_priority(AFTER_SEARCH_AND_BEFORE_OFFLINE)
def on_post_build(config: MkDocsConfig) -> None:
    """The search plugin reads only Markdown pages, so add the lessons to its index."""
    file = Path(config["site_dir"]) / "search" / "search_index.json"
    index = json.loads(file.read_bytes())
    index["docs"] += (entry | {"location": f"lessons/{entry['location']}"} for entry in search_entries())
    file.write_text(json.dumps(index), encoding="utf-8")


def page_of(topic: Topic) -> str:
    return f"reference/{topic.package.lstrip('_')}.md"


def path_of(thing: Any) -> str:
    return f"{thing.__module__}.{thing.__qualname__}"


def reference_page(topic: Topic) -> str:
    """A table of the topic's names, and then an entry for each name and each result, which mkdocstrings fills in."""

    def entry(thing: Any, heading: str) -> str:
        options = [f"heading: {heading}", "heading_level: 3", f"inherited_members: {thing in topic.results}"]
        return f"::: {path_of(thing)}\n    options:\n" + "".join(f"      {option}\n" for option in options)

    def summary(thing: Any) -> str:
        first_paragraph = (inspect.getdoc(thing) or "").split("\n\n")[0]
        return " ".join(first_paragraph.split()).replace("|", "\\|")

    lines = [f"# {topic.title}\n", "| Name | Purpose |", "|---|---|"]
    lines += (f"| [`{name}`][{path_of(thing)}] | {summary(thing)} |" for name, thing in topic.names.items())
    lines += ["\n## Functions and classes\n", *(entry(thing, name) for name, thing in topic.names.items())]
    if topic.results:
        lines += ["## Results\n", *(entry(result, result.__name__) for result in topic.results)]
    return "\n".join(lines)
