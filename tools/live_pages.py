"""The site's live figures. They are computed from the recorded runs while the site is built, and are not committed."""

from collections.abc import Callable
from functools import cache

import torch

from permlab import Run, Sets, landscape, load_run, sensitivity, sharing
from permlab.auditing.gallery import GALLERY
from permlab.datasets.typed import parse_example
from permlab.experiments import shuffles
from permlab.figures.explorer import explorer_data, frame_data
from permlab.language.recorded import RECORDED_DECODER, recorded_effect, recorded_retrieval
from permlab.reports import elements
from permlab.reports.document import PLOTLY_FILE, document
from permlab.sharing import Page
from permlab.sharing.trained import opening_example, what_moves
from permlab.training.storage import recorded_folder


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
