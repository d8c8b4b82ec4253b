import pytest
from playwright.sync_api import expect
from reading import changed, go_to, metric, press, settled, trace

from permlab import train
from support import wait_until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("present", ["false", "true"])
def test_the_top_bar_groups_the_pages_and_names_the_open_one(page, present):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(f"/runs?present={present}")
    groups = page.get_by_test_id("stTopNavSection")
    expect(groups).to_have_text(["Learn", "Check a model", "Look up evidence"])
    for title, group in (("Results", "Look up evidence"), ("Graphs", "Learn")):
        go_to(page, title)
        expect(page.get_by_role("button", name=f"{group} / {title}")).to_be_in_viewport(ratio=1)
        expect(groups.and_(page.get_by_role("button", name="/"))).to_have_count(1)
        expect(groups.last).to_be_in_viewport(ratio=1)


def test_shuffling_moves_one_answer_and_not_the_other_and_the_link_remembers(page):
    page.goto("/")
    steady, moved = metric(page, "DeepSets answers"), changed(lambda: metric(page, "perceptron answers"))
    press(page, "Shuffle")
    answer = moved()
    assert metric(page, "DeepSets answers") == steady == pytest.approx(88, abs=1)
    page.reload()
    assert metric(page, "perceptron answers") == answer


def test_sensitivity_follows_an_edited_input_and_names_a_wrong_one(page):
    page.goto("/sensitivity")
    assert metric(page, "Orbit variance", 1) < 1e-6 < 1 < metric(page, "Orbit variance", 0)
    assert len(trace(page, "swaps-0", 0, "z")) == 10
    moved, numbers = changed(lambda: metric(page, "In the given order")), page.get_by_label("Its numbers")
    numbers.fill("1, 2, 3, 4, 5, 6, 7, 8, 9, 70")
    numbers.blur()
    assert moved() == pytest.approx(70, abs=5)
    numbers.fill("1 2 3")
    numbers.blur()
    expect(page.get_by_role("alert")).to_contain_text("pass exactly 10 elements")


def test_random_pairs_miss_the_collision_that_the_search_finds(page):
    page.goto("/lipschitz")
    learned = changed(lambda: metric(page, "Upper constant"))
    page.get_by_test_id("stRadio").get_by_text("[I 1]").click()
    assert learned() == 1.732
    settled(page)
    assert 0.4 < metric(page, "Least of 10,000") < 0.8
    wait_until(lambda: metric(page, "Worst pair") < 1e-6)
    wait_until(lambda: len(trace(page, "distances", 0, "x")) == 10_000 and len(trace(page, "pair", "X", "x")) == 3)


@pytest.mark.parametrize(
    ("link", "message"),
    [
        ("/train?task=sorting", "unknown task 'sorting'"),
        ("/train?device=cuda:7", "unknown device"),
        ("/lipschitz?key=1 nan; 0 1", "holds NaN"),
        ("/sensitivity?input=<b>1</b>", "'<b>1</b>', which is not a number"),
        ("/permutohedron?run=broken", "is damaged"),
    ],
)
def test_a_bad_link_gets_a_message(page, home, link, message):
    train("max", "mlp", steps=1, width=2).save(home / "runs" / "broken")
    (home / "runs" / "broken" / "run.json").write_text("{")
    page.goto(link)
    expect(page.get_by_role("alert").first).to_contain_text(message)
