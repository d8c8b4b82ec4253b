"""Computing the bounds on a Lipschitz constant in the background, so that a page can draw them as they improve."""

import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import streamlit as st
from torch import Tensor

from permlab.sorting.keys import checked_key
from permlab.sorting.lipschitz import Lipschitz, lipschitz
from permlab.sorting.proof.prover import PROOF_NODES
from permlab.sorting.search.worst_pair import Progress, SearchStep
from permlab.training.run import Run

SNAPSHOT_NODES = 500
"""The budget of the proof for each snapshot. The view Constants proves more about the last one."""
_FIRST_BUDGET = {"starts": 32, "steps": 30, "proof_nodes": 0}
"""A short search, which keeps up with a run. Its lower bound comes from formulas alone."""
_FORGOTTEN_AFTER = 20
"""Seconds. Work stops when its page has not asked about it for this long."""


class Bracket:
    """One call of `lipschitz`, which all windows share. `steps` grows while it runs."""

    def __init__(self, key: Tensor, n: int, **settings: Any) -> None:
        self.key, self.n, self.settings = key, n, settings
        self.steps: list[SearchStep] = []
        self.ended, self.lock = threading.Event(), threading.Lock()
        self._outcome: Lipschitz | Exception | None = None

    @property
    def result(self) -> Lipschitz | None:
        """None until the call has ended. If it failed, its error is raised here."""
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def finish(self) -> Lipschitz:
        """The result, computed in this thread if no other has it."""
        with self.lock:
            self.compute()
        assert self.result is not None
        return self.result

    def compute(self, on_step: Progress = None) -> None:
        """The caller holds the lock. `on_step` may stop the work by raising `_Unwanted`."""
        if self.ended.is_set():
            return
        self.steps = []

        def record(step: SearchStep) -> None:
            self.steps.append(step)
            if on_step:
                on_step(step)

        try:
            self._outcome = lipschitz(self.key, self.n, progress=record, **self.settings)
        except _Unwanted:
            return
        except Exception as error:  # the page reports it, since a background thread cannot
            self._outcome = error
        self.ended.set()


def of(key: Tensor, n: int, device: str, seed: int = 0, proof_nodes: int = PROOF_NODES, **budget: int) -> Bracket:
    """The bracket for these settings. Nothing is computed until `finish` or `want` is called."""
    return _shared(repr(key.tolist()), checked_key(key), n, device=device, seed=seed, proof_nodes=proof_nodes, **budget)


@st.cache_resource(max_entries=256, show_spinner=False)
def _shared(entries: str, _key: Tensor, n: int, **settings: Any) -> Bracket:
    return Bracket(_key, n, **settings)


@dataclass(frozen=True)
class Snapshot:
    """The key at one step of a run. Its bracket is computed twice: quickly at first, and then with the full budget."""

    first: Bracket
    full: Bracket

    @property
    def result(self) -> Lipschitz | None:
        """The best bracket so far. Both are true, but the first may be wider."""
        return self.full.result or self.first.result


def through_training(run: Run, is_live: bool, n: int, device: str) -> dict[int, Snapshot]:
    """A run's key at each snapshot, newest first. The present key of a live run does not last."""
    keys = {step: _key_in(hash(weights), run, step) for step, weights in run.snapshots.items()}
    keys |= {} if is_live else {run.steps: run.key}
    return {
        step: Snapshot(of(key, n, device, **_FIRST_BUDGET), of(key, n, device, proof_nodes=SNAPSHOT_NODES))
        for step in sorted(keys, reverse=True)
        if (key := keys[step]) is not None
    }


def want_snapshots(snapshots: Collection[Snapshot]) -> bool:
    """As `want`. No snapshot gets the full budget while another has no bracket at all."""
    without_any = [each.first for each in snapshots if not (each.first.ended.is_set() or each.full.ended.is_set())]
    return want(without_any or [each.full for each in snapshots])


@st.cache_resource(max_entries=256, show_spinner=False)
def _key_in(snapshot: int, _run: Run, step: int) -> Tensor | None:
    return _run.at(step).key


def want(brackets: Sequence[Bracket]) -> bool:
    """Have these computed in this order, in place of what the window wanted before. Returns whether any is unfinished.

    Call it again each time the page is drawn.
    """
    worker = st.session_state.setdefault("bracket worker", _Worker())
    worker.wanted, worker.asked_at = list(brackets), time.monotonic()
    unfinished = not all(bracket.ended.is_set() for bracket in brackets)
    if unfinished and not (worker.thread and worker.thread.is_alive()):
        worker.thread = threading.Thread(target=worker.run)
        worker.thread.start()
    return unfinished


class _Unwanted(Exception):
    pass


class _Worker:
    """The background thread of one window."""

    def __init__(self) -> None:
        self.wanted: list[Bracket] = []
        self.asked_at = 0.0
        self.thread: threading.Thread | None = None
        self.current: Bracket | None = None

    @property
    def is_watched(self) -> bool:
        return time.monotonic() - self.asked_at < _FORGOTTEN_AFTER and threading.main_thread().is_alive()

    def run(self) -> None:
        while self.is_watched and (bracket := self.claim()):
            try:
                bracket.compute(self.stop_if_unwanted)
            finally:
                bracket.lock.release()

    def claim(self) -> Bracket | None:
        """The first unfinished bracket on which no other thread works, with its lock held."""
        free = (each for each in self.wanted if not each.ended.is_set() and each.lock.acquire(blocking=False))
        self.current = next(free, None)
        return self.current

    def stop_if_unwanted(self, _: SearchStep) -> None:
        if not self.is_watched or self.current not in self.wanted:
            raise _Unwanted
