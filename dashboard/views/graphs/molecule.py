"""The Molecule view of the Graphs page.

The user types a molecule. The view shows the order in which a graph search visits its atoms, and what the models
predict in each such order.
"""

import streamlit as st
import torch

from parts import chart, events, frame, link, runs
from permlab._core import PermlabError, whole_number
from permlab.datasets.examples import take
from permlab.datasets.smiles import read_smiles
from permlab.datasets.tasks import TASKS
from permlab.diagnosis.manner import Manner
from permlab.diagnosis.orbits import Orbits
from permlab.figures.molecules import molecule_figure, spread_figure
from permlab.runs.store import StoredRun
from permlab.symmetry.batches import Graphs
from permlab.symmetry.orders import random_orders
from permlab.symmetry.traversals import all_traversals, traverse

ORDERS, MAX_ATOMS = 200, 150
BISPHENOL_A = "CC(C)(c1ccc(O)cc1)c1ccc(O)cc1"
_ON_MOLECULES = [name for name, task in TASKS.items() if task.kind == "molecules"]


def show() -> None:
    frame.hint(
        ("This is bisphenol A. " if link.get("smiles") in (None, BISPHENOL_A) else "")
        + "Press **Another order** to start the search at another atom. A model that reads the atoms in turn may then "
        "change its prediction. Message passing has no order to depend on. You can type any molecule."
    )
    with st.sidebar:
        first = runs.choose("tox21-rnn-dfs", lambda run: run.task in _ON_MOLECULES, resets=["other", "target"])
        chosen = runs.choose_other(first, "tox21-duvenaud")
        targets = TASKS[first.task or "tox21"].labels
        target = link.choice("Target", "target", targets, "NR-ER" if "NR-ER" in targets else targets[0])
        device = runs.device_choice()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        number = link.read("order", 0, lambda text: whole_number("order", link.value_of(text), 0, ORDERS - 1))
        events.button("Another order", lambda _: link.write(order=(number + 1) % ORDERS), repeats=True, type="primary")
        smiles = link.text("SMILES", "smiles", BISPHENOL_A, st.text_input, resets=["order"])
    molecule: Graphs = take(read_smiles([smiles]), torch.tensor([0]))
    if molecule.n > MAX_ATOMS:
        raise PermlabError(f"this molecule has {molecule.n} atoms, too many to draw; type one of at most {MAX_ATOMS}")
    orders = random_orders(molecule.n, ORDERS).roll(-number, 0)

    def draw(current: list[StoredRun]) -> None:
        if not (loaded := runs.load_all(current, device)):
            return
        options = loaded[0].settings.options
        search, k = options.get("search", "dfs"), options.get("k")
        visits = orders[0][traverse(molecule.permute(orders[0]), search, k=k)[0]]
        predictions = {}
        for stored, run in zip(current, loaded, strict=True):
            with Orbits(run.output(targets.index(target)), molecule, Manner()).running() as orbits:
                predictions[runs.label(stored.name)] = orbits.in_orders(0, orders)[:, 0]
        are_probabilities = all(run.task.gives_probabilities(run.settings.options) for run in loaded)
        quantity = "probability of" if are_probabilities else "score for"
        left, right = st.columns([3, 2], gap="large")
        with left:
            kind = "depth-first" if search == "dfs" else "breadth-first"
            chart.show(
                "molecule",
                molecule_figure(smiles, visits, f"One of {_count(smiles, molecule, search, k)} {kind} orders"),
            )
            unread = f" The grey atoms, {molecule.n - len(visits)} here, go unread." if len(visits) < molecule.n else ""
            frame.small(f"The number beside an atom is its place in this order.{unread}")
        with right:
            chart.show("spread", spread_figure(predictions, f"{quantity} being active: {target}"))
        for column, (name, values) in zip(st.columns(len(predictions) * 2)[::2], predictions.items(), strict=True):
            column.metric(f"{name}, in the order drawn", f"{values[0]:.3f}")
        st.caption("These small models are for teaching. Their predictions say nothing about a substance's safety.")

    runs.follow(chosen, draw)


@st.cache_resource(max_entries=32, show_spinner=False)
def _count(smiles: str, _molecule: Graphs, search: str, k: int | None) -> str:
    """The number of search orders, as text. Streamlit leaves `_molecule` out of the cache key, and uses `smiles`."""
    try:
        return f"{len(all_traversals(_molecule, search, k=k)[0]):,}"
    except PermlabError:
        return "very many"
