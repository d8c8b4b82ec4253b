import pytest
from playwright.sync_api import expect
from reading import changed, metric, press, trace

from support import wait_until

pytestmark = pytest.mark.slow


def test_refinement_fails_without_ids_and_succeeds_with_one(page):
    page.goto("/graphs")
    press(page, "Next round")
    expect(page.get_by_role("status").first).to_contain_text(
        "cannot tell the graphs apart. Yet they are not isomorphic"
    )
    assert set(trace(page, "graph-1", "nodes", "text")) == {"1"}
    page.get_by_role("radio", name="1", exact=True).click()
    expect(page.get_by_role("status").first).to_contain_text("The squares have ids")
    press(page, "To the end")
    expect(page.get_by_role("status").first).to_contain_text("proves that the graphs are not isomorphic")
    wait_until(
        lambda: sorted(trace(page, "graph-0", "nodes", "text")) != sorted(trace(page, "graph-1", "nodes", "text"))
    )

    page.goto("/graphs?graphs=Your+own&left-edges=a+b+c")
    expect(page.get_by_role("alert")).to_contain_text("in the left graph is no edge")


def test_rp_gin_learns_live_and_a_relabelling_moves_its_ids(page):
    page.goto("/graphs?view=GIN+and+RP-GIN&graphs=Hexagon+and+triangles&steps=120")
    press(page, "Train")
    expect(page.get_by_text("Step 120 of 120")).to_be_visible()
    wait_until(lambda: metric(page, "RP-GIN: accuracy") > 0.9)
    assert metric(page, "GIN: accuracy") == 0.5
    relabelled = changed(lambda: trace(page, "relabelled", "nodes", "text"))
    press(page, "Relabel")
    assert sorted(relabelled()) == list("123456")
    wait_until(lambda: len(trace(page, "relabellings", "RP-GIN", "y")) == 2)


def test_a_molecule_is_drawn_in_its_orders_and_a_wrong_string_is_named(page):
    page.goto("/graphs?view=Molecule")
    steady, moved = metric(page, "duvenaud"), changed(lambda: metric(page, "rnn-dfs"))
    press(page, "Another order")
    moved()
    assert metric(page, "duvenaud") == steady
    smiles = page.get_by_label("SMILES")
    smiles.fill("C1CC<b>")
    smiles.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("'C1CC<b>' cannot be parsed as SMILES")
    smiles.fill("CCO")
    smiles.press("Enter")
    expect(page.get_by_text("One of 4 depth-first orders")).to_be_visible()


def test_sensitivity_shows_the_trade_offs(page):
    page.goto("/sensitivity?view=Sampled+orders&most=8")
    assert trace(page, "cost", 0, "x") == [1, 2, 4, 8]
    page.goto("/sensitivity?view=The+choice+of+k")
    assert trace(page, "quality", 0, "x") == [1, 2, 3, 4, 5]
    page.goto("/sensitivity?view=π-SGD&steps=4")
    assert trace(page, "unit-latent", "π-SGD", "x")[-1] == 800
    press(page, "Train both")
    expect(page.get_by_text("4 steps a run")).to_be_visible()
    expect(page.get_by_role("button", name="Stop")).to_have_count(0)
    wait_until(lambda: trace(page, "unit-output", "ordinary training", "x")[-1] == 4)


def test_one_id_separates_the_molecules_that_gin_confuses(page):
    page.goto("/graphs?view=Expressivity")
    expect(page.get_by_role("status").first).to_contain_text("0 of 4 pairs")
    assert trace(page, "expressivity", "pairs", "x") == [0, 0, 4, 4]
    assert len(trace(page, "confused-1", "nodes", "text")) == 6
    page.get_by_test_id("stSidebar").get_by_text("RP-GIN, 1 id").click()
    expect(page.get_by_role("status").first).to_contain_text("4 of 4 pairs")
    page.goto("/graphs?graphs=Decalin and bicyclopentyl&round=9")
    expect(page.get_by_role("status").first).to_contain_text("Yet they are not isomorphic")
