import re

import pytest
from playwright.sync_api import expect
from reading import changed, chart, click_vertex, face_colours, go_to, link, press, settled, solid, trace

from permlab import order_effect
from permlab.language import recorded_effect
from support import wait_until
from tiny_language import save_tiny_model

pytestmark = pytest.mark.slow

MARKUP = "<b>bold</b><img src=x onerror=alert(1)>"


def test_clicking_a_vertex_shows_its_prompt_and_its_scores(page):
    question, shown = "Which planet is known as the red planet?", page.get_by_test_id("stCode")
    page.goto("/prompts?question=1&model=google/flan-t5-small")
    expect(shown).to_contain_text(f"{question} A. Mars B. Venus C. Mercury D. Jupiter Answer:")
    expect(page.get_by_text("model-labelled")).to_be_attached()
    click_vertex(page, "2143")
    expect(shown).to_contain_text(f"{question} A. Venus B. Mars C. Jupiter D. Mercury Answer:")
    recorded = recorded_effect().replay(["Venus", "Mars", "Jupiter", "Mercury"], question)
    wait_until(lambda: trace(page, "reply", 0, "x") == pytest.approx(recorded))
    assert link(page)["order"] == "8"


def test_a_saved_result_opens_with_its_text_as_text_and_another_file_gets_a_message(page, tmp_path):
    effect = order_effect(lambda items, _: 0, [[MARKUP, "b", "c"]], contexts=[MARKUP], name=MARKUP)
    (tmp_path / "other.json").write_text("[1, 2]")
    page.goto("/prompts?source=A saved result")
    page.locator("input[type=file]").set_input_files(tmp_path / "other.json")
    expect(page.get_by_role("alert")).to_contain_text("not a saved result")
    page.locator("input[type=file]").set_input_files(effect.save(tmp_path / "effect.json"))
    expect(page.get_by_test_id("stCode")).to_contain_text(f"A. {MARKUP}")
    click_vertex(page, "321")
    expect(page.get_by_test_id("stCode")).to_contain_text(f"A. c B. b C. {MARKUP}")
    assert page.locator("img[src=x]").count() == 0


def test_a_typed_question_is_answered_by_the_model_once_the_button_is_pressed(page, home):
    model_folder = home / "language-model"
    save_tiny_model(model_folder, "decoder")
    page.goto("/prompts?source=Your own question&text=Which?&options=red%0Agreen%0Ablue")
    expect(page.get_by_role("status")).to_contain_text(str(model_folder))
    settled(page)
    assert page.get_by_test_id("stCode").count() == 0
    press(page, "Load the model and ask")
    expect(page.get_by_test_id("stCode")).to_contain_text("Which? A. red B. green C. blue Answer:")
    assert sum(trace(page, "reply", 0, "x")) == pytest.approx(1)
    options = page.get_by_label("Options, one on each line")
    options.fill("blue\nred")
    options.blur()
    expect(page.get_by_test_id("stCode")).to_contain_text("Which? A. blue B. red Answer:")


def test_a_figure_fits_the_screen_again_when_the_text_above_it_grows(page):
    """Another column is taller, so the page as a whole keeps its size."""
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto("/prompts?question=37&present=true")
    reply = chart(page, "reply")
    solid(page)
    settled(page)
    expect(reply).to_be_in_viewport(ratio=0.999)
    top = changed(lambda: reply.bounding_box()["y"])
    page.get_by_test_id("stCode").evaluate("code => { code.style.paddingBottom = '30px'; }")
    top()
    expect(reply).to_be_in_viewport(ratio=0.999)


def test_a_refused_file_of_questions_is_read_once_its_columns_are_named(page, home, tmp_path):
    def choose(menu, option):
        page.get_by_test_id("stPopoverBody").get_by_role("combobox", name=menu).first.click()
        page.get_by_role("option", name=option, exact=True).click()
        settled(page)

    save_tiny_model(home / "language-model", "decoder")
    (tmp_path / "quiz.csv").write_text(f"Frage,A,B,C,richtig\nWhich?,red,green,{MARKUP},B\nWhich red?,blue,red,,B\n")
    page.goto("/prompts?source=A file of questions")
    page.locator("input[type=file]").set_input_files(tmp_path / "quiz.csv")
    expect(page.get_by_role("alert")).to_contain_text("'column 1' (Frage)")
    page.get_by_role("button", name="Name the columns").click()
    page.get_by_text("The first row names the columns").click()
    settled(page)
    choose("Question", "Frage")
    choose("Answer", "richtig")
    page.keyboard.press("Escape")
    expect(page.get_by_test_id("stCode")).to_contain_text(f"Which? A. red B. green C. {MARKUP} Answer:")
    expect(page.get_by_text("Right answer: green")).to_be_visible()
    assert page.locator("img[src=x]").count() == 0
    if page.get_by_role("button", name="Load the model and ask").count():  # Another test may have loaded it.
        press(page, "Load the model and ask")
    solid(page)
    expect(page.get_by_text("Right answer: green.")).to_be_visible()


def test_a_long_text_that_is_not_read_can_be_named_as_the_passage(page, tmp_path):
    (tmp_path / "quiz.csv").write_text("id,scene,question,A,B,answer\n7,Ada left her hat here.,Who?,Bo,Ada,B\n")
    page.goto("/prompts?source=A file of questions")
    page.locator("input[type=file]").set_input_files(tmp_path / "quiz.csv")
    expect(page.get_by_role("alert")).to_contain_text("the long text in 'scene'")
    page.get_by_role("button", name="Name the columns").click()
    page.get_by_test_id("stPopoverBody").get_by_role("combobox", name="Passage").first.click()
    page.get_by_role("option", name="scene", exact=True).click()
    expect(page.get_by_test_id("stCode")).to_contain_text("Ada left her hat here. Who?")
    expect(page.get_by_text("Not read: 'id'.")).to_be_visible()


def test_the_menu_of_orders_follows_the_number_of_options(page, tmp_path):
    effect = order_effect(lambda items, _: 0, [list("abcd"), list("abc")], contexts=["Four?", "Three?"])
    page.goto("/prompts?source=A saved result")
    page.locator("input[type=file]").set_input_files(effect.save(tmp_path / "effect.json"))
    orders = page.get_by_role("combobox", name="Order")
    expect(orders).to_have_value("Order 1234")
    page.get_by_role("combobox", name="Question").click()
    page.get_by_role("option", name="Three?").click()
    expect(page.get_by_test_id("stCode")).to_contain_text("Three?")
    expect(orders).to_have_value("Order 123")

    go_to(page, "Runs")
    expect(page.get_by_role("heading", name="Runs")).to_be_visible()
    go_to(page, "Prompts")
    expect(page.get_by_test_id("stCode")).to_contain_text("Three?")
    expect(page.get_by_text("effect.json")).to_be_visible()


def test_parallel_scoring_gives_the_solid_one_colour_and_takes_the_mark_from_the_question(page):
    page.goto("/prompts?question=37")
    question = page.get_by_role("combobox", name="Question")
    expect(question).to_have_value(re.compile("^⇄ 37"))
    assert len(set(face_colours(page))) > 1
    page.get_by_text("Parallel scoring", exact=True).click()
    wait_until(lambda: len(set(face_colours(page))) == 1)
    expect(question).to_have_value(re.compile("^37"))
    assert link(page) == {"question": "37", "scoring": "parallel"}


def test_a_click_on_the_curve_moves_the_relevant_passage(page):
    page.goto("/prompts?view=Retrieval")
    expect(page.locator(".passages li").first).to_have_class("relevant")
    chart(page, "curve").locator(".point").nth(5).click(force=True)
    expect(page.locator(".passages li").nth(5)).to_have_class("relevant")
    assert link(page)["position"] == "6"
