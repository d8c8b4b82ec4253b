"""The Share button of each page saves a file that draws by itself. test_shared_files.py checks the files' numbers."""

import re

import pytest
from playwright.sync_api import expect
from reading import metric, settled, trace

from permlab import load_run

pytestmark = pytest.mark.slow


def follow_share(page, tmp_path):
    """Press Share, and open its file in the same window, with no network."""
    page.set_viewport_size({"width": 1280, "height": 720})
    button = page.get_by_role("button", name="Share", disabled=False)
    expect(button).to_be_in_viewport(ratio=1)
    settled(page)
    with page.expect_download() as download:
        button.click()
    download.value.save_as(tmp_path / "shared.html")
    page.goto((tmp_path / "shared.html").as_uri())
    expect(page.locator("footer")).to_contain_text("This file holds")
    for figure in page.locator("permlab-figure").all():
        expect(figure.locator("svg").first).to_be_attached()


@pytest.mark.parametrize(
    ("link", "text"),
    [
        ("/train?run=recorded-max-mlp", "max-mlp: mlp on max"),
        ("/train?mode=Sweep λ&task=first-large", "Train: Sweep λ"),
        ("/runs?run=recorded-max-mlp", "Training time"),
        ("/sensitivity?present=true", "deepsets on max"),
        ("/lipschitz?source=[I+1]&n=3", "The worst pair found"),
        ("/lipschitz?view=Laboratory", "Orbit distance"),
        ("/graphs", "CSL(11, 2)"),
        ("/audit", "Audit of the faulty model"),
        ("/prompts", "Order matters"),
        ("/results?table=csl", "RP-GIN"),
    ],
)
def test_a_page_is_shared(page, tmp_path, link, text):
    page.goto(link)
    follow_share(page, tmp_path)
    assert page.locator("permlab-figure").count() > 0
    expect(page.locator("body")).to_contain_text(text, use_inner_text=True)


def test_the_shared_home_page_shuffles_the_users_set_as_the_dashboard_does(page, tmp_path):
    page.goto("/?input=1 2 3 4 5 6 7 8 50 60&shuffles=2")
    answers = [metric(page, "perceptron answers"), metric(page, "DeepSets answers")]
    follow_share(page, tmp_path)
    texts = [f"{answer:.1f}" for answer in answers]
    expect(page.locator(".number b")).to_have_text(texts)
    page.get_by_role("button", name="Start again").click()
    expect(page.locator(".number b")).not_to_have_text(texts)
    for _ in range(2):
        page.get_by_role("button", name="Shuffle").click()
    expect(page.locator(".number b")).to_have_text(texts)


def test_shared_prompts_open_on_the_question_and_the_order_that_were_shown(page, tmp_path):
    page.goto("/prompts?question=37&order=24")
    follow_share(page, tmp_path)
    expect(page.get_by_label("List").locator(":checked")).to_contain_text("Which unit measures electric current?")
    expect(page.get_by_label("Order").locator(":checked")).to_have_text("4321")
    expect(page.locator('circle[stroke="white"]')).to_have_attribute("data-order", "4321")


def test_shared_retrieval_opens_with_the_passage_where_it_was_put(page, tmp_path):
    page.goto("/prompts?view=Retrieval&question=5&position=7")
    passages = page.locator(".passages li")
    expect(passages).to_have_count(10)
    shown = passages.all_text_contents()
    follow_share(page, tmp_path)
    expect(page.locator("permlab-switch td:nth-child(2)")).to_have_text(shown)


def test_the_shared_laboratory_projects_on_the_direction_that_was_shown(page, tmp_path):
    page.goto("/lipschitz?view=Laboratory&key=1 2 0; 0 2 1&n=1&x=[[1,0]]&y=[[0,-1]]&direction=2")
    follow_share(page, tmp_path)
    plot = page.locator(".js-plotly-plot", has_text="direction 2")
    feet = plot.evaluate("plot => plot._fullData.slice(-2).flatMap(({x, y}) => [x[1], y[1]])")
    assert feet == pytest.approx([0.5, 0.5, -0.5, -0.5])


def test_a_shared_run_keeps_the_runs_that_were_laid_over_it(page, tmp_path):
    page.goto("/train?run=recorded-max-mlp&overlay=recorded-max-deepsets")
    shown = trace(page, "metric", 2, "y")
    follow_share(page, tmp_path)
    assert page.locator(".js-plotly-plot").first.evaluate("plot => Array.from(plot._fullData[2].y)") == shown
    expect(page.locator(".swatches")).to_contain_text("max-deepsets")
    expect(page.locator("footer")).to_contain_text("the other runs")


def test_two_runs_of_one_model_keep_their_names_and_the_foot_admits_the_class(page, tmp_path):
    page.goto("/sensitivity?run=recorded-csl-rp-gin&other=recorded-csl-rp-gin-early")
    follow_share(page, tmp_path)
    expect(page.locator("h2")).to_have_text([re.compile("csl-rp-gin$"), re.compile("csl-rp-gin-early$")])
    expect(page.locator("body")).to_contain_text("Output: probability of skip")
    expect(page.locator("footer")).to_contain_text("true class")


def test_a_shared_audit_names_the_entry_that_the_page_names(page, tmp_path):
    page.goto("/audit")
    effect = page.get_by_text(re.compile(r"^entry \d+ of the output"))
    shown = effect.text_content()
    follow_share(page, tmp_path)
    expect(effect).to_have_text(shown)


def test_the_shared_permutohedron_opens_as_it_was_left_and_keeps_its_past(page, tmp_path):
    page.goto("/permutohedron?run=recorded-max-mlp&other=none&vertex=7&epsilon=0.9")
    follow_share(page, tmp_path)
    expect(page.get_by_label("Vertex")).to_have_value("7")
    expect(page.get_by_role("slider", name="Distance ε")).to_have_value("0.9")
    page.get_by_role("slider", name="Training time").fill("0")
    expect(page.locator(".spread")).to_contain_text(f"step {min(load_run('max-mlp').snapshots)} ")


def test_a_view_without_a_picture_has_nothing_to_share(page):
    page.goto("/audit?view=Atlas")
    expect(page.get_by_role("button", name="Share")).to_be_disabled()
