"""An audit does not pass a model that fails under another possible reading of its inputs."""

import numpy as np
import pytest
import torch
from torch import nn

from permlab import audit, orbit_variance
from permlab.calling import read_inputs
from support import refused

REAL = torch.arange(8) < torch.tensor([[8], [3], [5]])


def verdict(model, inputs, **options):
    return audit(model, inputs, **{"max_calls": 150} | options).verdict


@pytest.mark.parametrize("mark", [0.0, -1.0])
@pytest.mark.parametrize(
    "time",
    [lambda: torch.arange(8.0).expand(3, 8), lambda: torch.rand(3, 8).cumsum(1), lambda: torch.arange(8.0).sin()],
    ids=["position", "time", "encoding"],
)
def test_a_time_may_go_on_in_the_padding(time, mark):
    x = torch.cat([time().expand(3, 8)[..., None], torch.randn(3, 8, 3).where(REAL[..., None], mark)], 2)
    assert verdict(lambda x: x.mean(1), x) == "1 finding (padding)"
    assert verdict(lambda x: (x * (x[..., 1:] != mark).any(2, keepdim=True)).sum(1), x) == "passed"
    # The diagnoses leave that padding at the end too.
    assert orbit_variance(lambda x: x[:, -1], x, samples=4).values.bool().tolist() == [True, False, False]


def test_a_time_may_be_an_argument_of_its_own():
    inputs = {"t": torch.rand(3, 8).cumsum(1), "x": torch.randn(3, 8) * REAL}
    axes = dict.fromkeys(inputs, "b n")
    assert verdict(lambda t, x: (t * x).mean(1), inputs, axes=axes) == "1 finding (padding)"
    assert verdict(lambda t, x: (t * x).sum(1), inputs, axes=axes) == "passed"


def held(series):
    return series.gather(1, torch.arange(series.shape[1]).minimum(torch.tensor([[39], [20], [30]])))


UNDECIDED = {
    "one token 0": lambda: torch.tensor([[412, 77, 905, 3], [18, 260, 3, 0]]),
    "one token 1": lambda: {"input_ids": torch.tensor([[412, 77, 9050, 31], [18, 260, 35, 1]])},
    "a feature that varies": lambda: torch.cat([torch.randn(3, 8, 3) * REAL[..., None], torch.randn(3, 8, 1)], 2),
    "a walk that stops": lambda: held(torch.randn(3, 40).cumsum(1)),
    "a last value that is held": lambda: held(torch.randn(3, 40).index_fill(1, torch.tensor([20]), 1.3)),
    "a sensor that saturates": lambda: (torch.rand(3, 40) - 0.2).cumsum(1).clamp(max=8.5),
    "a tank that runs empty": lambda: (8 - (torch.rand(3, 40) - 0.2).cumsum(1)).clamp(min=0),
}


@pytest.mark.parametrize("name", UNDECIDED)
def test_a_run_that_may_be_padding_or_data_gives_no_verdict_until_the_user_says(name):
    def mean(x=None, input_ids=None):
        return (input_ids if x is None else x).double().mean(1)

    inputs = UNDECIDED[name]()
    options = {"checks": "random padding", "ordered": True}
    report = audit(mean, inputs, **options)
    assert not report.conclusive and 'Pass assume="padding" or assume="data"' in report.verdict
    assert verdict(mean, inputs, assume="padding", **options) == "1 finding (padding)"
    assert verdict(mean, inputs, assume="data", ordered=True) == "passed"


def test_a_model_that_is_right_under_both_readings_passes():
    assert audit(lambda x: x.double().sum(1), UNDECIDED["one token 0"]()).passed


def sinusoids(n):
    angles = torch.arange(n)[:, None] / 100 ** (torch.arange(4) / 4)
    return torch.cat([angles.sin(), angles.cos()], 1)


def real_in(count, n, most):
    return torch.arange(n) < n - torch.arange(count)[:, None] % (most + 1)


WITHOUT_A_RUN = {
    "one ordinary token": lambda: torch.randperm(999)[:48].view(6, 8).where(real_in(6, 8, 1), 999),
    "the last id, in two examples": lambda: torch.randperm(300)[:32].view(4, 8).where(real_in(4, 8, 1), 300),
    "the last id, on the left": lambda: WITHOUT_A_RUN["the last id, in two examples"]().flip(1),
    "an encoding, left of every example": lambda: (
        torch.randn(4, 10, 4) * (torch.arange(10) >= torch.tensor([[3], [5], [4], [6]]))[..., None] + torch.randn(10, 4)
    ),
    "a learned encoding": lambda: torch.randn(3, 8, 4) * REAL[..., None] + torch.randn(8, 4),
    "an encoding, on the left": lambda: torch.randn(3, 8, 4) * REAL.flip(1)[..., None] + torch.randn(8, 4),
    "an embedding and an encoding": lambda: torch.randn(25, 8)[torch.arange(1, 25).view(3, 8) * REAL] + sinusoids(8),
    "sinusoids in one example": lambda: torch.randn(1, 8, 8) * REAL[2:, :, None] + sinusoids(8),
    "zeros after binary labels": lambda: torch.randint(2, (96, 12)) * real_in(96, 12, 2),
}


@pytest.mark.parametrize("name", WITHOUT_A_RUN)
def test_padding_that_forms_no_run_lets_no_mean_pass(name):
    x, options = WITHOUT_A_RUN[name](), {"checks": "random padding", "max_calls": 60}
    assert 'Pass assume="padding" or assume="data"' in verdict(lambda x: x.double().mean(1), x, **options)
    assert verdict(lambda x: x.double().mean(1), x, assume="padding", **options) == "1 finding (padding)"
    assert audit(torch.tanh, x, output="equivariant", checks="random order padding", max_calls=60).passed


@pytest.mark.parametrize("side", [[], [1]], ids=["right", "left"])
def test_assumed_padding_is_the_token_that_occurs_only_at_an_end(side):
    tokens = torch.tensor([[3, 9, 4, 8, 1], [6, 2, 9, 3, 5], [8, 1, 4, 7, 5], [2, 7, 6, 3, 9]]).flip(side)
    assert verdict(lambda x: x.double().mean(1), tokens, assume="padding", max_calls=100) == "1 finding (padding)"
    assert audit(lambda x: (x * (x != 5)).sum(1), tokens, assume="padding", max_calls=100).passed


def test_a_short_run_of_the_last_id_lets_no_mean_pass():
    residues = (torch.arange(48).view(4, 12) * 7 % 20).where(
        torch.arange(12) < torch.tensor([[12], [10], [12], [12]]), 20
    )
    assert not audit(lambda x: x.double().mean(1), residues, max_calls=100).passed


def test_padding_that_cannot_be_seen_is_named_in_the_first_line():
    labels = torch.tensor([[1.0, 0, 1, 1, 0, 1], [0, 1, 1, 0, 1, 0]])
    assert "padding (none was recognised)" in audit(lambda x: x.mean(1), labels).scope.partition("Not tested")[2]
    assert verdict(lambda x: x.mean(1), labels, assume="padding") == "1 finding (padding)"
    inputs = torch.randn(3, 8, 2) * REAL[..., None], torch.randn(3, 5, 2)
    report = audit(lambda x, y: x.sum(1) + y.mean(1), inputs, axes=("b n _", "b m _"), max_calls=150)
    assert "padding along m (none was recognised)" in report.scope.partition("Not tested")[2]


@pytest.mark.parametrize(("assume", "remedy"), [("padding", "pass a mask"), ("documents", "document_ids")])
def test_an_assumption_that_cannot_be_tested_is_refused(assume, remedy):
    with refused(remedy):
        audit(lambda x: x.mean(1), torch.randn(2, 5, 3), assume=assume)


@pytest.mark.parametrize("ids", [[0, 0, 0, 1, 1, 2, 2], [3, 3, 3, 7, 7, 12, 12], [7, 7, 7, 3, 3, 0, 0]])
def test_any_blocks_of_equal_ids_may_be_documents(ids):
    def leaking(input_ids, source):
        return input_ids.double().cumsum(1)

    inputs = {"input_ids": torch.randint(4, 500, (1, 7)), "source": torch.tensor([ids])}
    assert 'Pass assume="documents" or assume="data"' in verdict(leaking, inputs)
    assert "batch" in verdict(leaking, inputs, assume="documents")
    assert audit(lambda input_ids, source: attending(torch.eq)(input_ids, source), inputs).passed


def test_a_counter_that_starts_again_may_be_the_day_of_the_week():
    def running_sum(x, day):
        return (x + day).cumsum(1)

    inputs = {"x": torch.randn(2, 12), "day": torch.arange(12).expand(2, 12) % 7}
    options = {"ordered": True, "max_calls": 100}
    assert 'Pass assume="documents" or assume="data"' in verdict(running_sum, inputs, **options)
    assert verdict(running_sum, inputs, assume="documents", **options) == "1 finding (batch)"
    assert verdict(running_sum, inputs, assume="data", **options) == "passed"
    assert audit(lambda x, day: x + day, inputs, **options).passed


def test_packing_that_cannot_be_seen_is_named_in_the_first_line():
    tokens = {"input_ids": torch.tensor([[41, 17, 2, 95, 33, 2, 60]])}
    assert "packed documents" in audit(lambda input_ids: input_ids.cumsum(1), tokens).scope.partition("Not tested")[2]
    assert "documents" not in audit(attending(torch.eq), packed([1, 1, 2, 2, 3])).scope
    assert "documents" not in audit(lambda x: x.sum(1), torch.randn(2, 3), max_calls=60).scope


def test_a_smooth_series_that_jumps_to_zero_is_padded():
    series = (20 + torch.randn(3, 40).cumsum(1)) * (torch.arange(40) < torch.tensor([[40], [20], [30]]))
    assert verdict(lambda x: x.mean(1), series, ordered=True) == "1 finding (padding)"


def test_too_few_calls_for_the_other_reading_are_no_pass():
    reports = (audit(lambda x: x.double().mean(1), UNDECIDED["one token 0"](), max_calls=n) for n in range(5, 60, 6))
    assert not any(report.passed for report in reports)


def test_an_unknown_assumption_is_refused():
    with refused("assume"):
        audit(lambda x: x.sum(1), torch.randn(2, 3), assume="nothing")


def attending(allowed):
    """A mean over the tokens that each token may see. `allowed` takes the ids of the queries and of the keys."""

    def model(input_ids, segment_ids):
        weights = allowed(segment_ids[:, :, None], segment_ids[:, None]).double()
        return (weights @ input_ids.double().sin()[..., None]) / weights.sum(2, keepdim=True)

    return model


def packed(*rows):
    return {"input_ids": torch.randint(4, 50, (len(rows), len(rows[0]))), "segment_ids": torch.tensor(rows)}


def test_two_segments_that_leak_give_no_verdict_unless_they_are_token_types():
    inputs, leaking = packed([0, 0, 0, 1, 1], [0, 0, 1, 1, 1]), attending(lambda q, k: (q == k) | (q != k))
    assert 'Pass assume="documents" or assume="data"' in verdict(leaking, inputs)
    assert verdict(leaking, inputs, assume="documents") == "1 finding (batch)"
    assert verdict(leaking, inputs, assume="data") == "passed"
    assert audit(attending(torch.eq), inputs).passed
    types = nn.Embedding(2, 1)
    assert audit(lambda input_ids, segment_ids: leaking(input_ids, segment_ids) + types(segment_ids), inputs).passed


@pytest.mark.parametrize(
    ("allowed", "expected"),
    [
        (torch.eq, "passed"),
        (lambda q, k: (q == k) | (k == 0), "1 finding (padding)"),
        (lambda q, k: (q == k)[:1].expand(len(q), -1, -1), "1 finding (batch)"),
    ],
    ids=["correct", "reads the padding", "takes the first row's mask"],
)
def test_every_packed_row_and_its_padding_are_tested(allowed, expected):
    assert verdict(attending(allowed), packed([1, 1, 1, 2, 2, 0, 0], [1, 1, 2, 2, 2, 3, 3])) == expected


def test_the_padding_of_packed_rows_counts_as_tested():
    assert "padding" in audit(attending(torch.eq), packed([1, 1, 2, 2, 0])).scope.partition("Not tested")[0]


def test_a_leak_that_only_the_second_row_shows():
    def model(input_ids, segment_ids):
        return attending(torch.eq)(input_ids, segment_ids) + (input_ids == 99).cumsum(1)[..., None]

    inputs = packed([1, 1, 1, 2, 2], [1, 1, 2, 2, 2])
    assert verdict(model, inputs) == "passed"
    inputs["input_ids"][1, 0] = 99
    assert verdict(model, inputs) == "1 finding (batch)"


def test_offsets_through_several_rows_are_made_anew():
    def running_sums(input_ids, cu_seqlens):
        parts = input_ids.double().flatten().split(cu_seqlens.diff().tolist())
        return torch.cat([part.cumsum(0) for part in parts]).view(input_ids.shape)

    inputs = {"input_ids": torch.randint(4, 50, (2, 6)), "cu_seqlens": torch.tensor([0, 2, 6, 9, 12])}
    rows = read_inputs(inputs).alternatives[0].read()
    assert rows.join(rows.examples[::-1])["cu_seqlens"].tolist() == [0, 3, 6, 8, 12]
    assert verdict(running_sums, inputs) == "passed"


@pytest.mark.parametrize(
    "pool",
    [
        lambda half, x: half.cumsum(1)[:, -1].astype(float),
        lambda half, x: half.cumsum(1)[:, -1].astype(float) / 3 + x.mean(1),
        lambda half, x: (half.cumsum(1)[:, -1] / abs(half).cumsum(1)[:, -1]).astype(float),
        lambda half, x: np.tanh(half.cumsum(1)[:, -1] / 4).astype(np.float32),
    ],
    ids=["sum", "beside float64", "ratio", "returned as float32"],
)
def test_rounding_to_float16_in_numpy_is_no_fault(pool):
    x = np.random.default_rng(0).normal(size=(3, 12, 4))
    report = audit(lambda x: pool(x.astype(np.float16), x), x, checks="random order")
    assert report.passed and report.precision == "float16"
    assert verdict(lambda x: pool(x.astype(np.float16), x) + 0.1 * x[:, 0], x) == "1 finding (order)"


@pytest.mark.parametrize(
    ("pool", "precision"),
    [
        (lambda x: np.sin(30 * x.astype(np.float32)).sum(1).astype(float), "float32"),
        (lambda x: (x > 0.5).mean(1), "float64"),
        (lambda x: np.round(x, 1).sum(1), "float64"),
    ],
    ids=["float32", "a share", "one decimal"],
)
def test_steps_and_float32_are_not_taken_for_float16(pool, precision):
    x = np.random.default_rng(0).normal(size=(3, 12, 4))
    assert audit(pool, x, max_calls=40).precision == precision


def test_noise_of_one_batch_size_is_broadcast_to_no_other():
    x = torch.randn(3, 5, 4)
    assert audit(lambda x: x.sum(1) + torch.rand(3, 4), x, checks="order").passed
    assert verdict(lambda x: x[:, 0] + torch.rand(3, 4), x, checks="order") == "1 finding (order)"
    with refused("put the examples on the first axis"):
        audit(lambda x: x.sum((0, 1))[:3, None].expand(3, 4), x)
