"""The library against plain ways to do the same work. Each comparison first checks that the results agree."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.testing import assert_close

from permlab import Birkhoff, Graphs, all_orders, orbit_distance, orbit_variance, sort_embedding
from permlab._core import as_generator
from permlab.datasets.examples import GraphList, take
from permlab.training.loop import Trainer
from permlab.training.settings import Settings
from speed.timing import Comparison, Row, duration, seconds

LONG_SETS = [(16, 500, 3, 40), (16, 500, 50, 200), (16, 620, 50, 51), (16, 1024, 3, 200), (16, 1100, 3, 40)]
LONG_SETS += [(16, 1100, 50, 40), (16, 1100, 50, 200)]
SHORT_SETS = [(50_000, 5, 2, 3), (10_000, 5, 3, 40), (10_000, 5, 50, 40), (2000, 5, 50, 200)]
PAIRS = 10_000


def normal(device: torch.device, *shapes: tuple[int, ...]) -> list[Tensor]:
    generator = as_generator(0)
    return [torch.randn(shape, generator=generator).to(device) for shape in shapes]


def sorting(device: torch.device) -> Iterator[Row]:
    for backward in (False, True):
        for shape in LONG_SETS + SHORT_SETS:
            yield _sorting(device, *shape, backward)


def _sorting(device: torch.device, batch: int, n: int, d: int, columns: int, backward: bool) -> Row:
    x, key, weights = normal(device, (batch, n, d), (d, columns), (batch, n, columns))
    inputs = x.requires_grad_(backward), key.requires_grad_(backward)

    def through(result: Tensor) -> tuple[Tensor, ...]:
        return (result, *torch.autograd.grad(result, inputs, weights)) if backward else (result,)

    def plain() -> tuple[Tensor, ...]:
        """Only a stable sort gives the same gradient at ties. On a CPU, torch's sort is always stable."""
        return through((x @ key).sort(dim=-2, descending=True, stable=backward).values)

    def ours() -> tuple[Tensor, ...]:
        return through(sort_embedding(x, key))

    assert_close(ours(), plain(), rtol=0, atol=0)
    work = f"{'Forward and backward' if backward else 'Forward'}: {batch:,} sets, n = {n:,}, d = {d}, D = {columns}"
    row = Comparison.of(plain, ours, 11, device).as_fast(work)
    product = Comparison.of(lambda: through(x @ key), ours, 5, device).times
    return row | {"The product's share": f"{np.median(product[:, 0] / product[:, 1]):.0%}"}


class PaddedGraphs(GraphList):
    def __getitem__(self, rows: Tensor) -> Graphs:
        return super().__getitem__(rows).padded(620)


def proteins(device: torch.device) -> Iterator[Row]:
    padded, ours = (Trainer(Settings.of("proteins", "ordering"), device) for _ in range(2))
    graphs, rows = ours.data.inputs, ours.data.train
    assert isinstance(graphs, GraphList)
    padded.data = replace(padded.data, inputs=PaddedGraphs(graphs.features, graphs.adjacencies))
    scores = (each.run.batch_scores(take(each.data.inputs, rows[:64]), 1, 0) for each in (padded, ours))
    assert_close(*scores, rtol=1e-3, atol=1e-4)
    epoch = partial(Trainer.step, count=len(rows) // ours.settings.options["batch_size"])
    comparison = Comparison.of(partial(epoch, padded), partial(epoch, ours), 5, device)
    yield comparison.as_fast("A PROTEINS epoch with `ordering`")


def variance(device: torch.device) -> Iterator[Row]:
    model, (x,) = Settings.of("variance", "gru", n=7).build_model().to(device).eval(), normal(device, (1, 7, 1))

    @torch.no_grad()
    def loop() -> float:
        return float(torch.cat([model(x[:, order]) for order in all_orders(7).to(device)]).double().var(correction=0))

    def ours() -> float:
        return orbit_variance(model, x).mean

    assert_close(ours(), loop(), rtol=1e-2 if device.type == "cuda" else 1e-4, atol=0)  # cuDNN rounds to TF32
    yield Comparison.of(loop, ours, 5, device).as_fast("Exact orbit variance of `gru`, n = 7")


def distances(device: torch.device) -> Iterator[Row]:
    for n, d in (5, 3), (50, 2), (50, 3), (50, 10):
        yield _distances(device, n, d)


def _distances(device: torch.device, n: int, d: int) -> Row:
    import ot  # Only this comparison needs POT, which a GPU server may lack.

    x, y = normal(device, (PAIRS, n, d), (PAIRS, n, d))
    pairs, mass, found = list(zip(x.cpu().double().numpy(), y.cpu().double().numpy(), strict=True)), np.ones(n), {}

    def pot() -> None:
        found["pot"] = torch.tensor([ot.emd2(mass, mass, ot.dist(*pair)) for pair in pairs]).sqrt().float()

    def ours() -> None:
        found["ours"] = orbit_distance(x, y).cpu()

    comparison = Comparison.of(pot, ours, 3, device)
    assert_close(found["ours"], found["pot"], rtol=1e-5, atol=0)
    return comparison.as_fast(f"`orbit_distance` of {PAIRS:,} pairs, n = {n}, d = {d}")


def penalty(device: torch.device) -> Iterator[Row]:
    small_steps = Birkhoff(style="finite-differences")
    for model in ("transformer", "gru"):
        plain, ours = (Trainer(Settings.of("max", model, penalty=each), device) for each in (None, small_steps))
        batch = plain.run.model.standardize(take(plain.data.inputs, plain.data.train[:64]).to(device))
        assert_close(small_steps.with_outputs(ours.run.model.network, batch)[0], batch.feed(plain.run.model.network))
        comparison = Comparison.of(partial(plain.step, 10), partial(ours.step, 10), 25, device)
        yield Comparison(comparison.times / 10).as_long(f"A step of `{model}` on `max` with the penalty")


def others(device: torch.device) -> Iterator[Row]:
    """On a card the distances are left out, since most of their work stays on the CPU."""
    for rows in (proteins, variance, distances, penalty) if device.type == "cpu" else (proteins, variance, penalty):
        yield from rows(device)


def penalty_profile(device: torch.device) -> Iterator[Row]:
    """What a penalised step of the transformer is made of, as differences between ever larger parts of it."""
    plain, ours = (Trainer(Settings.of("max", "transformer", penalty=each), device) for each in (None, Birkhoff()))
    network, (x,) = ours.run.model.network, normal(device, (ours.settings.options["batch_size"], 10, 1))

    def passes(count: int) -> None:
        torch.autograd.grad([network(x).sum() for _ in range(count)], list(network.parameters()))

    parts = partial(passes, 1), partial(passes, 2), plain.step, ours.step
    one, two, step, whole = np.median([[seconds(part, device) for part in parts] for _ in range(200)], 0)
    for name, spent in {
        "The batch, the loss and the optimiser": step - one,
        "The ordinary pass, forward and backward": one,
        "The second pass": two - one,
        "Drawing the matrices, moving the encoding, and the difference": whole - step - (two - one),
    }.items():
        yield {"Part of a penalised step": name, "Time": duration(spent), "Of a plain step": f"{spent / step:.0%}"}
