"""The manual as a site. The `page` fixture also fails each test on any request outside loopback."""

import dataclasses
import html
import re
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import torch
from playwright.sync_api import expect

import permlab
from permlab.auditing import Finding
from permlab.diagnosis.lists import OrderEffect
from permlab.experiments import shuffles

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", str(folder)]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return folder


@pytest.fixture(scope="module")
def server(site, tmp_path_factory):
    """A server of the site's files, in place of the dashboard that the other browser tests use."""
    home = tmp_path_factory.mktemp("home")
    (home / "log").touch()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as files:
        threading.Thread(target=files.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{files.server_port}", home
        files.shutdown()


@pytest.mark.parametrize("opened", ["from a server", "as a file"])
def test_search_finds_a_function_and_opens_its_entry(page, site, opened):
    page.goto("/index.html" if opened == "from a server" else (site / "index.html").as_uri())
    expect(page.locator(".md-tabs__link")).to_have_text(["Learn", "Use", "Reference", "Evidence"])
    page.get_by_role("textbox", name="Search").click()
    expect(page.locator(".md-search-result__meta")).to_have_text("Type to start searching")
    page.keyboard.type("csl_isomorphic")
    page.locator('.md-search-result__link[href*="#permlab.datasets.csl.csl_isomorphic"]').click()
    expect(page.get_by_role("heading", name="permlab.csl_isomorphic")).to_be_in_viewport()


@pytest.mark.parametrize("opened", ["from a server", "as a file"])
def test_search_finds_a_section_of_a_lesson_and_the_logo_stays_in_the_site(page, site, opened):
    def address(name):
        return f"/{name}" if opened == "from a server" else (site / name).as_uri()

    page.goto(address("reference/pooling.html"))
    page.locator("header .md-logo").click()
    expect(page).to_have_url(address("index.html"))
    page.goto(address("glossary.html"))
    page.get_by_role("textbox", name="Search").click()
    expect(page.locator(".md-search-result__meta")).to_have_text("Type to start searching")
    page.keyboard.type("exchangeability")
    page.locator('.md-search-result__link[href*="lessons/02-"][href*="#"]').first.click()
    expect(page.locator("h2:target")).to_be_in_viewport()
    page.get_by_role("link", name="The manual").first.click()
    expect(page).to_have_url(address("index.html"))


def test_the_first_page_runs_the_demo_when_it_is_opened_as_a_file(page, site):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.context.set_offline(True)
    page.goto((site / "index.html").as_uri())
    demo = page.frame_locator("iframe.live")
    expect(demo.locator(".legend")).to_be_in_viewport(ratio=1)
    expect(demo.get_by_role("button", name="Shuffle", exact=True)).to_be_in_viewport()
    demo.get_by_role("button", name="Shuffle", exact=True).click()
    numbers = torch.tensor([float(text) for text in shuffles.NUMBERS.split()])[shuffles.shuffle_orders(10, 1)[1]]
    answers = [float(permlab.load_run(name).predict(numbers[None])) for name in shuffles.MODELS.values()]
    expect(demo.locator(".number b")).to_have_text([f"{answer:.1f}" for answer in answers])

    demo.get_by_role("button", name="Live screen").click()
    demo.get_by_role("slider", name="Training time").fill("0")
    expect(demo.locator(".spread")).to_contain_text(f"step {min(permlab.load_run('max-transformer').snapshots)} ")
    for step in ("Every order", "A penalty", "Sorting", "Audit"):
        demo.get_by_role("button", name=step).click()
        expect(demo.locator("permlab-figure").last.locator("svg").first).to_be_attached()


def test_the_site_has_live_figures_and_one_copy_of_plotly(site):
    pages = {file.relative_to(site).as_posix(): file.read_text(encoding="utf-8") for file in site.rglob("*.html")}
    assert '<iframe class="live" src="live/permutohedron.html"' in pages["birkhoff.html"]
    screenshots = {name for name, text in pages.items() if re.search(r'<img [^>]*src="(pictures/|live)', text)}
    assert screenshots == {"dashboard.html", "runs.html", "data.html"}  # They show controls, or a terminal.
    embedded = {name for text in pages.values() for name in re.findall(r'<iframe class="live" src="(.*?)"', text)}
    assert embedded == {name for name in pages if name.startswith("live/")}
    lessons = [text for name, text in pages.items() if re.match(r"lessons/\d", name)]
    assert len(lessons) == 14 and all("<permlab-figure" in text for text in lessons)
    assert '<permlab-figure kind="turntable"' in pages["lessons/13-rotations.html"]
    assert '<permlab-figure kind="explorer"' in pages["lessons/06-birkhoff-polytope.html"]
    assert len(list(site.rglob("plotly*.js"))) == 1
    assert not any('id="plotly-source" type="text/plain">' in text for text in pages.values())
    assert not [name for name, text in pages.items() if name.startswith("live/") and str(ROOT) in text]


def test_the_atlas_is_searched_in_a_page_opened_as_a_file(page, site):
    page.goto((site / "atlas.html").as_uri())
    page.get_by_label("Search the atlas").fill("TIES sortaggregation")
    shown = page.locator("table", has_text="Verdict").filter(has_text="Library").locator("tbody tr:visible")
    expect(shown).to_have_text([re.compile("SortAggregation")])


def test_every_page_loads_with_its_pictures(page, site):
    failed = []
    page.on("response", lambda response: response.status >= 400 and failed.append(response.url))
    for file in sorted(set(site.rglob("*.html")) - {site / "404.html"}):
        page.goto(file.relative_to(site).as_posix())
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)"), file.name
        for frame in page.frames:
            for figure in frame.locator("permlab-figure:visible").all():
                expect(figure.locator("svg").first).to_be_attached()
    assert failed == []


def test_formulas_are_typeset_in_pages_and_in_docstrings(page):
    for link in ("/janossy.html", "/reference/pooling.html"):
        page.goto(link)
        numerator, denominator = (part.bounding_box() for part in page.locator("mfrac").first.locator("> *").all())
        assert numerator["y"] + numerator["height"] <= denominator["y"]
        assert "\\frac" not in page.locator("article").inner_text()


def test_every_link_of_the_built_site_leads_to_a_file_and_an_anchor(site):
    """MkDocs checks the links that are written in Markdown. This also covers the generated ones."""
    pages = {file: file.read_text(encoding="utf-8") for file in site.rglob("*.html") if file.name != "404.html"}
    anchors = {file: set(re.findall(r'\bid="([^"]+)"', text)) for file, text in pages.items()}
    for file, text in pages.items():
        for link in map(urlsplit, map(html.unescape, set(re.findall(r'\bhref="([^"]+)"', text)))):
            if not link.scheme:
                target = (file.parent / unquote(link.path)).resolve() if link.path else file
                assert target.exists(), (file.name, link.path)
                assert not link.fragment or unquote(link.fragment) in anchors[target], (file.name, link.geturl())


def test_the_reference_has_every_public_name_and_the_fields_of_results(site):
    reference = "".join(file.read_text(encoding="utf-8") for file in (site / "reference").glob("*.html"))
    for name in permlab.__all__:
        thing = getattr(permlab, name)
        assert f'id="{thing.__module__}.{thing.__qualname__}"' in reference, name
    for result in (Finding, OrderEffect, permlab.Run):
        entry = reference.partition(f'id="{result.__module__}.{result.__name__}"')[2].partition("<h3")[0]
        for field in dataclasses.fields(result):
            assert field.name.startswith("_") or re.search(rf"\b{field.name}\b", entry), (result, field.name)
    assert not re.search(r"<blockquote>\s*<blockquote>", reference), "a doctest was read as a quotation"
