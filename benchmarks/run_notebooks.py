"""Run the notebooks and store their outputs, with each figure as a PNG, which GitHub can show: `make notebooks`."""

import base64
import os
import shutil

import kaleido
import nbformat
from nbclient import NotebookClient

from permlab.lessons.display import PLOTLY
from permlab.locations import bundled


def main() -> None:
    os.environ["PERMLAB_STILLS"] = "1"
    kaleido.start_sync_server(path=shutil.which("chromium"), mathjax=False)  # MathJax would load from another site
    for file in sorted(bundled("notebooks").glob("*.ipynb")):
        notebook = NotebookClient(nbformat.read(file, 4), record_timing=False).execute()
        for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
            if figure := output.get("data", {}).pop(PLOTLY, None):
                size = {"format": "png", "width": 760, "height": figure["layout"]["height"]}
                image = kaleido.calc_fig_sync({name: figure[name] for name in ("data", "layout")}, opts=size)
                output["data"]["image/png"] = base64.b64encode(image).decode()
        notebook.metadata.pop("widgets", None)
        nbformat.write(notebook, file)
    kaleido.stop_sync_server()


if __name__ == "__main__":
    main()
