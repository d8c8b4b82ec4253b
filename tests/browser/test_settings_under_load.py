"""With two cores busy and a run in training, each use of a menu, field or switch has exactly its one effect."""

import re

import pytest
from playwright.sync_api import expect
from reading import link, press, settled
from repeating import alternating, endless_run, use

from permlab.runs.store import RECORDED

pytestmark = [pytest.mark.load, pytest.mark.usefixtures("under_load")]

# For each setting, another value and then the one with which the page opens.
ON = (True, False)
EVERY_PAGE = {"device": ("cpu", "auto"), "present": ON}
OF_ALL_VIEWS = ("view", *EVERY_PAGE)
PENALTY = {
    "measure": ("latent", "prediction"),
    "temperature": (2.0, 1.0),
    "epsilon": (0.5, 0.01),
    "tangents": (2, 1),
    "warmup": (0.01, 0.0),
    "on": ("input", "encoding"),
    "scheme": ("segment", "sinkhorn"),
    "style": ("tangent-prop", "finite-differences"),
}
OPTIONS = {
    "seed": (1, 0),
    "steps": (70, 2_000_000),
    "batch_size": (8, 64),
    "learning_rate": (0.5, 0.005),
    "beta2": (0.9, 0.999),
    "weight_decay": (0.1, 0.0),
    "jitter": (0.1, 0.0),
    "latent_noise": (0.1, 0.0),
    "latent_norm": (0.1, 0.0),
    "pi_sgd": ON,
    "standardize_target": (False, True),
    "n": (5, 10),
    "random_ranges": ON,
    "width": (16, 8),
    "model": ("mlp", "transformer"),
}
NEW_RUN = "task=max&model=transformer&scheme=sinkhorn&width=8&steps=2000000"
ONE_INPUT = {"input": ("5 4 3 2 1 6 7 8 9 10", "1 2 3 4 5 6 7 8 9 10"), "example": (7, 3)}
SEED = {"seed": (1, 0)}

KINDS = re.compile("^st(Selectbox|MultiSelect|ButtonGroup|Radio|Checkbox|Slider|NumberInput|TextInput|TextArea)$")
SETTINGS_ON_PAGE = """() => [...document.querySelectorAll("[class*=st-key-link-]")].map(
    (control) => control.className.match(/st-key-link-(\\S+)-[0-9a-f]{32}/)[1])"""


def control(page, setting):
    """The key of a widget holds the name of its setting; see `link.bind`."""
    return page.locator(f"[class*='st-key-link-{setting}-']")


def choose(page, holder, label):
    field = holder.get_by_role("combobox")
    field.click()
    field.fill(label)
    page.get_by_role("option", name=label, exact=True).click()


def label_of(value):
    return value.replace(RECORDED, "◦ ")


def set_to(page, setting, value):
    """Bring a control to a value, in the way in which a user does it for that kind of control."""
    holder = control(page, setting)
    kind = holder.get_by_test_id(KINDS).first.get_attribute("data-testid")
    if kind == "stSelectbox":
        choose(page, holder, label_of(value))
    elif kind == "stMultiSelect":  # The value has one entry more or less, at its end.
        if value.count("/") + bool(value) > holder.locator("[data-tag]").count():
            choose(page, holder, label_of(value.split("/")[-1]))
            page.keyboard.press("Escape")
        else:
            holder.locator("[data-tag] button").last.click()
    elif kind == "stButtonGroup":
        holder.get_by_role("radio", name=value, exact=True).click()
    elif kind == "stRadio":
        holder.get_by_text(value, exact=True).click()
    elif kind == "stCheckbox":
        holder.get_by_role("switch").press("Space")
    elif kind == "stSlider":
        holder.get_by_role("slider").press("ArrowRight" if float(value) else "ArrowLeft")
    else:
        field = holder.locator("input, textarea")
        field.fill(value)
        field.press("Control+Enter" if kind == "stTextArea" else "Enter")


def use_setting(page, setting, *values):
    use(page, setting, lambda value: set_to(page, setting, value), alternating(*values))


def open_with_all_controls(page, address):
    page.goto(address)
    expect(control(page, "device")).to_be_visible()
    settled(page)
    for title in page.get_by_test_id("stSidebar").locator("details:not([open]) > summary").element_handles():
        title.click()


def use_every_setting(page, address, values, shared=()):
    """Each control must be in `values`, or be `shared` with another view of this page, whose test uses it.

    A control may remove the settings that depend on it, but must change no other.
    """
    open_with_all_controls(page, address)
    assert sorted(page.evaluate(SETTINGS_ON_PAGE)) == sorted([*values, *shared])
    for setting, pair in values.items():
        before = link(page)
        use_setting(page, setting, *pair)
        after = link(page)
        own = {name: after[name] for name in (setting, "run_ids", "sweep_ids") if name in after}
        assert after.items() <= (before | own).items(), setting
        if before.keys() - after.keys():
            open_with_all_controls(page, address)


def test_train(page):
    run = endless_run()
    values = {
        "seeds": (3, 1),
        "strength": (2.0, 16.0),
        **PENALTY,
        "penalty": ("none", "Birkhoff"),
        **OPTIONS,
        "task": ("range", "max"),
        "overlay": (f"{RECORDED}max-mlp", ""),
        "run": (f"{RECORDED}max-mlp", run),
        "mode": ("Sweep λ", "One run"),
    }
    use_every_setting(page, f"/train?{NEW_RUN}&penalty=Birkhoff&run={run}", values | EVERY_PAGE)


def test_train_on_a_task_with_two_lengths(page):
    open_with_all_controls(page, f"/train?task=variance&model=gru&run={endless_run()}")
    use_setting(page, "length", "Full", "Live")


def test_sweep(page):
    page.goto(f"/train?mode=Sweep λ&{NEW_RUN}&strengths=0 1")
    press(page, "Start the sweep")
    expect(page.get_by_text(re.compile(r"of \d runs are done"))).to_be_visible()
    started = link(page)["sweep"]
    shared = [*PENALTY, *OPTIONS, "task", "mode", "sweep", *EVERY_PAGE]
    use_every_setting(page, page.url, {"strengths": ("0 4 16", "0 1")}, shared)
    use_setting(page, "sweep", f"{RECORDED}first-large", started)  # It sets the sidebar to that sweep's settings.
    assert (link(page)["task"], link(page)["width"]) == ("max", "8")


def test_sensitivity(page):
    run = endless_run()
    values = {
        "samples": (50, 100),
        **SEED,
        **ONE_INPUT,
        "other": (f"{RECORDED}max-deepsets", "none"),
        "run": (f"{RECORDED}max-mlp", run),
        "view": ("π-SGD", "One input"),
    }
    use_every_setting(page, f"/sensitivity?run={run}&other=none&example=3&samples=100", values | EVERY_PAGE)


def test_sampled_orders(page):
    run = endless_run()
    values = {"most": (16, 8), **SEED, "run": (f"{RECORDED}max-mlp", run)}
    use_every_setting(page, f"/sensitivity?view=Sampled orders&run={run}&most=8", values, shared=OF_ALL_VIEWS)


def test_the_choice_of_k(page):
    run = endless_run("range", "k-ary")
    values = {
        "arities": ("2 3", "2 4"),
        "steps": (200, 100),
        **SEED,
        "model": ("rnn-dfs", "cnn-dfs"),
        "task": ("csl", "cycles"),
    }
    address = f"/sensitivity?view=The choice of k&arity-runs={run}&arities=2 4&steps=100"
    use_every_setting(page, f"{address}&task=cycles&model=cnn-dfs", values, shared=OF_ALL_VIEWS)
    open_with_all_controls(page, address)
    use_setting(page, "readout", "mlp", "affine")


def test_pi_sgd(page):
    values = {
        "steps": (200, 100),
        **SEED,
        "model": ("gru", "mlp"),
        "task": ("range", "max"),
    }
    address = f"/sensitivity?view=π-SGD&paired-runs={endless_run()}&task=max&model=mlp&steps=100"
    use_every_setting(page, address, values, shared=OF_ALL_VIEWS)


def test_permutohedron(page):
    run = endless_run()
    values = {
        "blended": ON,
        "gradient": ON,
        "positions": ("8/9/10/2", "8/9/10"),
        **ONE_INPUT,
        "other": (f"{RECORDED}max-deepsets", "none"),
        "run": (f"{RECORDED}max-mlp", run),
    }
    use_every_setting(page, f"/permutohedron?run={run}&other=none&example=3&positions=8/9/10", values | EVERY_PAGE)


def test_lipschitz(page):
    run = endless_run("digits", "sort", columns=3)
    both_views = {"n": (3, 2), "run": (f"{RECORDED}digits-sort", run)}
    values = {
        **both_views,
        **SEED,
        "proof_nodes": (200, 100),
        "source": ("Fan 4", "A run's key"),
        "view": ("Through training", "Constants"),
    }
    use_every_setting(page, f"/lipschitz?run={run}&n=2&proof_nodes=100", values | EVERY_PAGE)
    use_every_setting(page, f"/lipschitz?view=Through training&run={run}&n=2", both_views, shared=OF_ALL_VIEWS)


def test_graphs(page):
    endless_run()
    values = {
        "side": ("right", "left"),
        **SEED,
        "steps": (4000, 5000),
        "n": (13, 11),
        "left": (4, 2),
        "right": (5, 3),
        "graphs": ("Hexagon and triangles", "CSL graphs"),
        "view": ("Colour refinement", "GIN and RP-GIN"),
    }
    use_every_setting(page, "/graphs?view=GIN and RP-GIN&steps=5000", values | EVERY_PAGE)
    open_with_all_controls(page, "/graphs?view=GIN and RP-GIN&graphs=Your own")
    for setting in ("left-edges", "right-edges"):
        use_setting(page, setting, "a b", "a b\nb c")


def test_molecule(page):
    endless_run()
    values = {
        "smiles": ("CCO", "CCN"),
        "target": ("NR-AR", "NR-ER"),
        "other": ("none", f"{RECORDED}tox21-duvenaud"),
        "run": (f"{RECORDED}tox21-duvenaud", f"{RECORDED}tox21-rnn-dfs"),
    }
    use_every_setting(page, "/graphs?view=Molecule&smiles=CCN", values, shared=OF_ALL_VIEWS)
