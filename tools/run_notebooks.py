"""Run the notebooks and store their outputs, with each figure as a PNG, which GitHub can show: `make notebooks`.

Arguments choose notebooks by the start of their names, as in `make notebooks ARGS="03 04"`.
"""

import base64
import io
import os
import shutil
import sys
import time
from tempfile import TemporaryDirectory
from typing import Any

import kaleido
import nbformat
from executing import executed
from PIL import Image
from playwright.sync_api import sync_playwright
from stored_figures import keep_numbers

from permlab._core import bundled, home
from permlab.lessons.display import EXPLORER, PLOTLY, TURNTABLE
from permlab.reports import elements
from permlab.reports.document import document

WIDGET = "application/vnd.jupyter.widget-view+json"


def chart_picture(figure: dict[str, Any]) -> bytes:
    size = {"format": "png", "width": 760, "height": figure["layout"]["height"]}
    return bytes(kaleido.calc_fig_sync({name: figure[name] for name in ("data", "layout")}, opts=size))


def explorer_picture(data: dict[str, Any]) -> bytes:
    """The interactive permutohedron as its own script draws it, so that a reader sees what a student sees."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 720})
        page.set_content(document("Permutohedron", elements.picture("explorer", data, 480), wide=True))
        page.wait_for_selector(".permlab-explorer circle")
        return page.locator(".permlab-explorer svg").screenshot()


def stored(drawn: bytes) -> str:
    """A PNG with a palette, which takes a third of the space."""
    small = io.BytesIO()
    Image.open(io.BytesIO(drawn)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        small, "png", optimize=True
    )
    return base64.b64encode(small.getvalue()).decode()


def main() -> None:
    os.environ["PERMLAB_STILLS"] = "1"
    os.environ.setdefault("PERMLAB_DATA", str(home() / "data"))
    kaleido.start_sync_server(path=shutil.which("chromium"), mathjax=False)  # MathJax would load from another site
    try:
        for file in sorted(
            file for start in sys.argv[1:] or [""] for file in bundled("notebooks").glob(f"{start}*.ipynb")
        ):
            started = time.perf_counter()
            with TemporaryDirectory() as empty:  # Runs that are already stored would change the names of new ones.
                os.environ["PERMLAB_HOME"] = empty
                notebook = executed(nbformat.read(file, 4), record_timing=False, coalesce_streams=True)
            print(f"{file.name} ran in {time.perf_counter() - started:.0f} s", flush=True)
            for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
                # On a busy machine an audit shows a progress bar, which is of no use to a reader.
                cell.outputs = [output for output in cell.outputs if WIDGET not in output.get("data", {})]
            for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
                keep_numbers(output)
                output.get("data", {}).pop(TURNTABLE, None)
                for mime, draw in {PLOTLY: chart_picture, EXPLORER: explorer_picture}.items():
                    if numbers := output.get("data", {}).pop(mime, None):
                        output["data"]["image/png"] = stored(draw(numbers))
            notebook.metadata.pop("widgets", None)
            nbformat.write(notebook, file)
    finally:
        kaleido.stop_sync_server()


if __name__ == "__main__":
    main()
