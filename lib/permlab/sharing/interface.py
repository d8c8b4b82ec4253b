"""`share`: find out what is to be shared, and write its page."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from permlab._core import Device, PermlabError, one_of
from permlab._core.files import expanded, explained, write_atomically
from permlab.diagnosis.lists import OrderEffect, load_order_effect
from permlab.diagnosis.responses import Orientations
from permlab.runs.store import is_watched, run_folders
from permlab.runs.watched import Watched, read_watched
from permlab.sharing.bracket import POINTS, bracket_page
from permlab.sharing.effect import effect_page
from permlab.sharing.page import Page
from permlab.sharing.pictures import each_output, rotations_of_runs, rotations_page
from permlab.sharing.trained import run_page
from permlab.sharing.watched import watched_page
from permlab.sorting.keys import checked_key, parse_key
from permlab.sorting.lipschitz import lipschitz
from permlab.sorting.ratios import MAX_POINTS, sample_ratios
from permlab.sorting.search.worst_pair import SearchStep
from permlab.training.run import Run, load_run
from permlab.training.storage import RECORDED
from permlab.watching.sphere import as_orientations

VIEWS = ("training", "rotations", "lipschitz")
"""What can be shown of a run."""


def share(
    subject: Any,
    out: str | PathLike[str],
    *,
    view: str | None = None,
    n: int | None = None,
    replace: bool = False,
    device: Device = "auto",
) -> str:
    """Write a run or a result as one interactive HTML file, which works with no installation and no network.

    Args:
        subject: What to share. It may be a `Run`, or the name or the folder of a trained or watched run. It may be a
            result of `order_effect`, or the JSON file of one, or a result of `orientations`. Or it is a key, as a
            `(d, D)` matrix or a name such as `"fan5"`, whose Lipschitz bracket and worst pair are then computed.
        out: The file to write. Its name ends in `.html`.
        view: What to show of a run. `"training"`, the default, replays its live screen. `"rotations"` shows its
            outputs as an example is turned, and `"lipschitz"` shows the bracket of its key.
        n: For a bracket, the number of points in a set, up to 64. It is 3 by default.
        replace: Whether to replace a file that exists. With False, such a file is refused.
        device: Where the numbers are computed, such as `cpu` or `cuda`. `auto` chooses for you.

    Returns:
        A statement of which of your data the file holds. The page shows it too.

    >>> import tempfile
    >>> from permlab import order_effect
    >>> effect = order_effect(lambda items: 0, [["tea", "milk", "jam"]], progress=False)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     print(share(effect, f"{folder}/effect.html"))  # doctest: +ELLIPSIS
    This file holds the name and the settings of the model or function, and the text of 1 list: ...
    """
    file = expanded(out)
    _check_destination(file, replace)
    page = page_of(subject, view, n, device)
    _check_destination(file, replace)  # Computing the page may have taken a while.
    with explained(f"cannot write {file}", "choose another file"):
        write_atomically(file, page.to_bytes())
    return page.statement


def page_of(subject: Any, view: str | None = None, n: int | None = None, device: Device = "auto") -> Page:
    """The page that `share` writes."""
    view, name = view if view is None else one_of("view", view, VIEWS), None
    if isinstance(subject, str | PathLike):
        subject, name = _find(subject, device)
    if isinstance(subject, Run | Watched) and view == "lipschitz":
        subject = _key_of(subject)
    if isinstance(subject, Tensor | np.ndarray | list | tuple) and view in (None, "lipschitz"):
        return _page_of_key(checked_key(subject), POINTS if n is None else n, device)
    if n is not None:
        raise PermlabError("n is the size of the sets in a Lipschitz bracket; leave it out, or choose that view")
    match subject, view:
        case Run(), "rotations":
            return rotations_of_runs([subject])
        case Run(), _:
            return run_page(subject, name)
        case Watched(), "rotations":
            if subject.sphere is None:
                raise PermlabError("this run was watched under no rotations; give watch a group, such as group='SO3'")
            sphere, step = as_orientations(subject.sphere)
            return rotations_page(*each_output({subject.about.get("model", "model"): sphere}, steps=[step]))
        case Watched(), _:
            return watched_page(subject, name or "A watched run", device)
        case Orientations(), None | "rotations":
            return rotations_page(*each_output({"model": subject}))
        case OrderEffect(), None:
            return effect_page(subject)
        case _, str():
            raise PermlabError(f"the view {view!r} is for a run; leave it out")
    raise PermlabError(
        f"a {type(subject).__name__} cannot be shared; pass a run, a result of order_effect or orientations, or a key"
    )


def _find(subject: str | PathLike[str], device: Device) -> tuple[Any, str]:
    """What a name stands for, and what its page calls it. That is never a path, which could name its owner."""
    path, folders, text = expanded(subject), run_folders(), str(subject)
    folder = folders.get(text) or (path if _is_folder(path) else folders.get(RECORDED + text))
    if folder is not None:
        return read_watched(folder) if is_watched(folder) else load_run(folder, device=device), folder.resolve().name
    if path.suffix.lower() == ".json":
        return load_order_effect(path), path.name
    try:
        return parse_key(text), text
    except PermlabError as error:
        raise PermlabError(
            f"{text!r} is no stored run, no JSON file of order_effect, and no key such as fan5 or '1 0 1; 0 1 1'; "
            "list the runs with permlab runs --recorded"
        ) from error


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:  # A key's rows may be too long for a file's name.
        return False


def _key_of(run: Run | Watched) -> Any:
    keys = list(run.keys.values()) if isinstance(run, Watched) else [] if run.key is None else [run.key]
    if len(keys) != 1:
        raise PermlabError(f"this run has {len(keys)} sorting keys; choose a run with one, or pass the key itself")
    return keys[0]


def _page_of_key(key: Tensor, n: int, device: Device) -> Page:
    if isinstance(n, int) and n > MAX_POINTS:
        raise PermlabError(f"a pair of {n:,} points is too large to draw; choose n up to {MAX_POINTS}")
    steps: list[SearchStep] = []
    result = lipschitz(key, n, device=device, progress=steps.append)
    return bracket_page(key, result, steps, sample_ratios(key, n, device=device))


def _check_destination(file: Path, replace: bool) -> None:
    with explained(f"cannot write {file}", "choose another file"):
        if file.suffix.lower() not in (".html", ".htm") or file.is_dir():
            raise PermlabError(f"{file} is not the name of an HTML file; end it in .html")
        if not file.parent.is_dir():
            raise PermlabError(f"there is no folder {file.parent}; make it, or choose another")
        if not replace and file.is_file() and file.stat().st_size:
            raise PermlabError(f"{file} exists already; choose another file, or pass --replace (replace=True)")
