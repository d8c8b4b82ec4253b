"""Run the notebooks and store their outputs, with each figure as a PNG, which GitHub can show: `make notebooks`.

Arguments choose notebooks by the start of their names, as in `make notebooks ARGS="03 04"`.
"""

import base64
import io
import os
import shutil
import sys
import time
from typing import Any

import kaleido
import nbformat
from executing import executed
from PIL import Image
from stored_figures import keep_numbers

from permlab._core import bundled
from permlab.lessons.display import PLOTLY, TURNTABLE

WIDGET = "application/vnd.jupyter.widget-view+json"


def picture(figure: dict[str, Any]) -> str:
    """A PNG with a palette, which takes a third of the space."""
    size = {"format": "png", "width": 760, "height": figure["layout"]["height"]}
    drawn = kaleido.calc_fig_sync({name: figure[name] for name in ("data", "layout")}, opts=size)
    small = io.BytesIO()
    Image.open(io.BytesIO(drawn)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        small, "png", optimize=True
    )
    return base64.b64encode(small.getvalue()).decode()


def main() -> None:
    os.environ["PERMLAB_STILLS"] = "1"
    kaleido.start_sync_server(path=shutil.which("chromium"), mathjax=False)  # MathJax would load from another site
    try:
        for file in sorted(
            file for start in sys.argv[1:] or [""] for file in bundled("notebooks").glob(f"{start}*.ipynb")
        ):
            started = time.perf_counter()
            notebook = executed(nbformat.read(file, 4), record_timing=False, coalesce_streams=True)
            print(f"{file.name} ran in {time.perf_counter() - started:.0f} s", flush=True)
            for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
                # On a busy machine an audit shows a progress bar, which is of no use to a reader.
                cell.outputs = [output for output in cell.outputs if WIDGET not in output.get("data", {})]
            for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
                keep_numbers(output)
                output.get("data", {}).pop(TURNTABLE, None)
                if figure := output.get("data", {}).pop(PLOTLY, None):
                    output["data"]["image/png"] = picture(figure)
            notebook.metadata.pop("widgets", None)
            nbformat.write(notebook, file)
    finally:
        kaleido.stop_sync_server()


if __name__ == "__main__":
    main()
