"""The site's live figures. They are computed from the recorded runs while the site is built, and are not committed."""

import io
import os
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch

from permlab import Run, Sets, expressivity, landscape, load_run, sensitivity, sharing
from permlab._core import borrowed_generators
from permlab.auditing.gallery import GALLERY
from permlab.datasets.typed import parse_example
from permlab.experiments import shuffles
from permlab.experiments.reproduction import SHIPPED, load_reproduction
from permlab.experiments.tradeoffs import arity_tradeoff
from permlab.figures.explorer import explorer_data, frame_data
from permlab.figures.graphs import confused_figure, expressivity_figure
from permlab.figures.results import comparison_figure
from permlab.figures.tradeoffs import error_figure
from permlab.language.recorded import RECORDED_DECODER, recorded_effect, recorded_retrieval
from permlab.reports import elements
from permlab.reports.document import PLOTLY_FILE, document
from permlab.separation.networks import RandomGIN
from permlab.sharing import Page
from permlab.sharing.trained import opening_example, what_moves
from permlab.training.storage import recorded_folder

DOCS = Path(__file__).parents[1] / "docs"


@cache
def recorded(name: str) -> Run:
    return load_run(recorded_folder() / name, device="cpu")


@cache
def shuffle() -> Page:
    runs = {title: recorded(name) for title, name in shuffles.MODELS.items()}
    return sharing.shuffle_page(runs, parse_example(shuffles.NUMBERS, Sets(torch.zeros(1, 1, 1))))


@cache
def live_screen() -> Page:
    return sharing.run_page(recorded("max-transformer"))


@cache
def every_order() -> Page:
    runs = [recorded("max-transformer"), recorded("max-deepsets")]
    example = opening_example(runs[0])
    results = [(run.settings.title, sensitivity(run.model, example.inputs)) for run in runs]
    return sharing.sensitivity_page(results, example.quantity)


@cache
def permutohedra() -> Page:
    runs = [recorded("max-transformer"), recorded("max-transformer-birkhoff")]
    example, panels = opening_example(runs[0]), []
    for run in runs:
        frames = []
        for step in sorted({*run.snapshots, run.steps}):
            model = run.at(step).model
            view = landscape(model, example.inputs, faces=False)
            frames.append(frame_data(model, example.inputs, view, step))
        panels.append((run.settings.title, frames))
    data = explorer_data(view, example.inputs, panels, example.quantity, moves=what_moves(runs[1]))
    return sharing.permutohedron_page(data)


@cache
def collision() -> Page:
    return sharing.page_of("[I 1]", device="cpu")


@cache
def audit() -> Page:
    exhibit = next(iter(GALLERY.values()))
    return sharing.audit_page(exhibit.audit(False, seed=0), exhibit.code[0])


def run_first_example(page: str) -> None:
    example = (DOCS / page).read_text(encoding="utf-8").partition("```python\n")[2].partition("```")[0]
    with redirect_stdout(io.StringIO()), borrowed_generators(0):
        exec(example, {})


def watched() -> Page:
    """The run that the page's own example makes. It is kept out of the reader's stored runs."""
    with TemporaryDirectory() as home, patch.dict(os.environ, PERMLAB_HOME=home):
        run_first_example("watch.md")
        return sharing.page_of("mine", device="cpu")


def choice_of_k() -> Page:
    """The cost is left out, since it would be timed on whichever machine builds the site."""
    runs = [recorded(f"range-k-ary-{k}") for k in range(1, 6)]
    figure = error_figure(arity_tradeoff(runs), runs[0].task.metric, "k")
    note = "To find the range of five numbers with an affine readout, pooling over pairs or triples does not suffice."
    return sharing.figures_page("The choice of k", [figure], [note])


def swept_table() -> Page:
    result = load_reproduction("breg-max", SHIPPED)
    figure = comparison_figure([row for row in result.rows if row["figure"] == "shuffled"])
    note = "A sweep over models and seeds: the mean absolute error of the maximum of shuffled sets."
    return sharing.figures_page(result.title, [figure], [note])


def confused_molecules() -> Page:
    with borrowed_generators(0):
        result = expressivity(RandomGIN("none"), "molecules", seed=0)
    figures = [expressivity_figure(result, "GIN"), confused_figure(result, 0), confused_figure(result, 1)]
    body = elements.notice(result.verdict) + elements.row(*map(elements.chart, figures), widths=(4, 3, 3))
    return Page("What a graph network tells apart", body, "")


DEMO: dict[str, tuple[Callable[[], Page], str]] = {
    "Shuffle": (shuffle, ""),
    "Live screen": (
        live_screen,
        "Press Play. A transformer learns the maximum of ascending sets. Its error on shuffled sets stays high.",
    ),
    "Every order": (
        every_order,
        "This is one set in a thousand orders. A transformer's answer varies. That of a network that sums cannot.",
    ),
    "A penalty": (
        permutohedra,
        "The model on the right was trained with a penalty for depending on order. It too saw only ascending sets.",
    ),
    "Sorting": (
        collision,
        "Sorting ignores order too, but does it keep sets apart? Random pairs say yes, and a search finds that it "
        "does not.",
    ),
    "Audit": (audit, "So random tests are not enough. One call searches your model, and names the layer at fault."),
}
"""The five-minute demo: for each step, its page and what to notice."""


def demo() -> Page:
    steps = (elements.joined([elements.notice(text) if text else "", make().body]) for make, text in DEMO.values())
    names = [f"{number}. {name}" for number, name in enumerate(DEMO, 1)]
    return Page("The five-minute demo", elements.tabs("demo", names) + elements.switch("demo", steps), "")


LIVE: dict[str, Callable[[], Page]] = {
    "live.gif": demo,
    "pictures/home.png": shuffle,
    "pictures/train.png": live_screen,
    "pictures/share.png": live_screen,
    "pictures/sensitivity.png": every_order,
    "pictures/permutohedron.png": permutohedra,
    "pictures/lipschitz.png": collision,
    "pictures/audit.png": audit,
    "pictures/watch.png": watched,
    "pictures/choice-of-k.png": choice_of_k,
    "pictures/expressivity.png": confused_molecules,
    "pictures/results.png": swept_table,
    "pictures/rotations.png": lambda: sharing.rotations_of_runs(
        [recorded("ethanol-offsets"), recorded("ethanol-distances")]
    ),
    "pictures/prompts.png": lambda: sharing.effect_page(recorded_effect()),
    "pictures/prompts-parallel.png": lambda: sharing.effect_page(recorded_effect(RECORDED_DECODER, "parallel")),
    "pictures/prompts-retrieval.png": lambda: sharing.effect_page(recorded_retrieval()),
}
"""The page that takes the place of each picture in docs/."""


def address_of(picture: str) -> str:
    """Where the site has the live form of a picture."""
    name = picture.rpartition("/")[2].partition(".")[0]
    return f"live/{'demo' if name == 'live' else name}.html"


def live_pages() -> dict[str, str]:
    """The HTML of each live figure, by its address. All use the site's one copy of plotly.js."""
    pages = {address_of(picture): make() for picture, make in LIVE.items()}
    return {
        address: document(page.title, page.body, wide=True, plotly=f"../{PLOTLY_FILE}")
        for address, page in pages.items()
    }
