"""Each use of a control has exactly one effect, however slow the machine is."""

import re

import pytest
from playwright.sync_api import expect
from reading import answered, button, chart, go_to, link, press, select, settled

from permlab.runs import jobs
from permlab.training.settings import Settings
from support import wait_until

pytestmark = pytest.mark.slow

ENDLESS = Settings.of("max", "mlp", width=8, steps=1_000_000)

# While `window.connection` says so, each message to the server arrives late, twice or never. Their order is kept.
UNRELIABLE_CONNECTION = """
window.connection = {delay: 0, copies: 1, sent: 0, arrived: 0, lost: 0};
const send = WebSocket.prototype.send;
let previous = Promise.resolve();
WebSocket.prototype.send = function (message) {
  const bytes = message.slice();
  if (!connection.copies) connection.lost++;
  for (let copy = 0; copy < connection.copies; copy++) {
    connection.sent++;
    const due = new Promise((done) => setTimeout(done, connection.delay + 300 * copy));
    previous = Promise.all([previous, due]).then(() => { send.call(this, bytes); connection.arrived++; });
  }
};
"""


@pytest.fixture
def unreliable(page):
    """A function that spoils the page's connection from then on."""
    page.add_init_script(UNRELIABLE_CONNECTION)
    return lambda **faults: page.evaluate("faults => Object.assign(connection, faults)", faults)


def deliver(page):
    """Wait until the server has answered all that the page has sent so far."""
    sent = page.evaluate("new Promise((done) => setTimeout(() => done(connection.sent)))")
    page.wait_for_function("sent => connection.arrived >= sent", arg=sent)
    answered(page)


def test_a_press_that_is_delivered_twice_starts_one_run_and_takes_one_step(page, unreliable):
    page.goto("/train?model=mlp&width=8")
    chart(page, "loss")
    settled(page)
    unreliable(copies=2)
    button(page, "Step").click()
    expect(page.get_by_text("Paused · step 1 of")).to_be_visible()
    (folder,) = jobs.runs_folder().glob("*/")
    button(page, "Step").click()
    deliver(page)
    assert jobs.read_control(folder) == ("pause", 2)


def test_a_press_whose_message_is_lost_is_sent_again_and_takes_one_step(page, unreliable):
    page.goto("/train?model=mlp&width=8")
    chart(page, "loss")
    settled(page)
    unreliable(copies=0)
    button(page, "Step").click()
    page.wait_for_function("connection.lost > 0")
    unreliable(copies=1)
    expect(page.get_by_text("Paused · step 1 of")).to_be_visible()
    deliver(page)
    (folder,) = jobs.runs_folder().glob("*/")
    assert jobs.read_control(folder) == ("pause", 1)


def test_the_page_stays_on_the_sweep_that_was_started_while_its_requests_are_late(page, home, unreliable):
    page.goto("/train?mode=Sweep λ&task=max&model=mlp&strengths=0 16&steps=100000")
    press(page, "Start the sweep")
    expect(page.get_by_text("of 2 runs are done")).to_be_visible()
    unreliable(delay=1500)
    press(page, "Start the sweep")
    wait_until(lambda: link(page)["sweep"] == "max-mlp-2")
    visited = page.evaluate("history.length")
    deliver(page)
    assert page.evaluate("history.length") == visited
    assert (link(page)["sweep"], len(jobs.live_jobs())) == ("max-mlp-2", 4)
    expect(page.get_by_role("combobox", name="Sweep")).to_have_value("max-mlp-2")


def test_quick_clicks_during_training_are_all_counted_and_the_switch_stays_where_it_was_put(page, unreliable):
    page.goto("/graphs?view=GIN and RP-GIN&steps=3000")
    press(page, "Train")
    expect(page.get_by_text(re.compile(r"Step [1-9]\d* of"))).to_be_visible()
    unreliable(delay=700)
    for side in ("right", "left", "right"):
        page.get_by_role("radio", name=side, exact=True).click()
    button(page, "Relabel").click(click_count=6)
    deliver(page)
    assert (link(page)["side"], link(page)["relabellings"]) == ("right", "6")
    expect(page.get_by_role("radio", name="right", exact=True)).to_be_checked()


def test_no_update_is_asked_for_until_the_last_is_drawn(page, unreliable):
    page.goto("/graphs?view=GIN and RP-GIN&steps=3000")
    chart(page, "relabellings")
    press(page, "Train")
    expect(page.get_by_text(re.compile(r"Step [1-9]\d* of"))).to_be_visible()
    requests_during_a_slow_drawing = """() => new Promise((done) => {
        const react = Plotly.react;
        Plotly.react = async (...figure) => {
            Plotly.react = react;
            const before = connection.sent;
            await new Promise((drawn) => setTimeout(drawn, 2000));
            done(connection.sent - before);
            return react(...figure);
        };
    })"""
    assert page.evaluate(requests_during_a_slow_drawing) == 0


def test_each_view_of_sensitivity_keeps_its_own_settings(page):
    page.goto("/sensitivity?run=recorded-max-mlp&other=recorded-max-deepsets&input=1 2 3 4 5 6 7 8 9 70")
    select(page, "View", "Sampled orders")
    expect(page.get_by_role("heading", name="How many orders?")).to_be_visible()
    select(page, "Run", "csl-rp-gin-early")
    wait_until(lambda: link(page).get("run") == "recorded-csl-rp-gin-early")
    select(page, "View", "One input")
    expect(page.get_by_label("Its edges")).to_be_visible()
    settled(page)
    assert page.get_by_role("alert").all_inner_texts() == []
    chart(page, "orbit-0")

    page.goto("/sensitivity?view=The choice of k&task=variance")
    for view, heading, task in (("π-SGD", "Does π-SGD", "csl"), ("The choice of k", "How large a k?", "variance")):
        select(page, "View", view)
        expect(page.get_by_role("heading", name=heading)).to_be_visible()
        settled(page)
        assert page.get_by_role("combobox", name="Task").input_value() == task


def test_a_correction_of_an_upload_outlasts_a_visit_to_another_page(page):
    rows = ["set,x,target", *(f"{k // 3},{k * 7 % 5},{k // 3 % 2}" for k in range(36))]
    page.goto("/train")
    page.get_by_text("Upload your own data").click()
    file = {"name": "mine.csv", "mimeType": "text/csv", "buffer": "\n".join(rows).encode()}
    page.locator("input[type=file]").set_input_files(file)
    select(page, "Problem", "regression")
    wait_until(lambda: link(page).get("problem") == "regression")
    go_to(page, "Home")
    chart(page, "answers")
    go_to(page, "Train")
    select(page, "Task", "your own file")
    assert page.get_by_role("combobox", name="Problem").input_value() == "regression"


def test_back_and_forward_show_the_earlier_settings_and_pages(page):
    page.goto("/graphs?ids=1")
    for count in (1, 2):
        press(page, "Next round")
        expect(page.get_by_text(f"Round {count}.")).to_be_visible()
    go_to(page, "Home")
    chart(page, "answers")
    for move, count in ((page.go_back, 2), (page.go_back, 1), (page.go_back, 0), (page.go_forward, 1)):
        move()
        expect(page.get_by_text(f"Round {count}.")).to_be_visible()
        assert link(page).get("round", "0") == str(count)
