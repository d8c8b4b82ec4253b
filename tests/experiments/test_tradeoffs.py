"""Error against the number of sampled orders and against k, and Figure 4.6 of the thesis."""

from permlab import load_run
from permlab._core import bundled
from permlab.experiments.tradeoffs import arity_settings, arity_tradeoff, order_tradeoff
from permlab.training.settings import Settings
from support import refused


def recorded(name):
    return load_run(bundled("data") / "runs" / name)


def test_more_orders_help_a_model_that_depends_on_order_and_no_other():
    sensitive, invariant = (order_tradeoff(recorded(name), 8, examples=50) for name in ("max-mlp", "max-deepsets"))
    assert sensitive.values == (1, 2, 4, 8)
    assert [len(repeats) for repeats in sensitive.figures] == [16, 8, 4, 2]
    # The absolute error is convex, and the same orders are shared out at every count.
    assert sensitive.figures[0].mean() > sensitive.figures[-1].mean()
    assert abs(invariant.figures[0].mean() - invariant.figures[-1].mean()) < 1e-4


def test_the_cost_of_each_count_of_orders_is_its_own_timing(monkeypatch):
    seconds = iter([3, 9, 9, 9, 1, 2, 3, 1, 2])  # The machine is busy during three calls in a row.
    monkeypatch.setattr("timeit.timeit", lambda work, number: next(seconds))
    assert order_tradeoff(recorded("max-mlp"), 4, examples=2).milliseconds == (3000, 1000, 2000)


def test_a_sweep_over_k_changes_only_k_and_refuses_what_is_out_of_reach():
    base = Settings.of("range", "k-ary", steps=7)
    assert arity_settings(base, [3, 1, 3]) == [Settings.of("range", "k-ary", steps=7, k=k) for k in (1, 3)]
    with refused("lower k"):
        arity_settings(Settings.of("digits", "k-ary"), [1, 5])
    with refused("whole numbers"):
        arity_settings(base, [1.5])
    result = arity_tradeoff([recorded(f"range-k-ary-{k}") for k in (3, 1, 2)])
    assert result.values == (1, 2, 3)
    assert result.figures[0] < result.figures[1] < result.figures[2]


def test_pi_sgd_ends_with_less_orbit_variance_than_ordinary_training():
    shuffled, ordinary = (recorded(name).history[-1] for name in ("csl-rp-gin", "csl-rp-gin-ordinary"))
    for name in ("unit_latent_variance", "unit_output_variance"):
        assert 0 < 2 * shuffled[name] < ordinary[name] <= 6 / 5  # unit vectors, in six orders
