import pytest
from playwright.sync_api import expect
from reading import chart, press

from forms import FORMS, WITHOUT_TARGETS
from permlab import load_run
from permlab.runs import jobs

NAME, COLUMN, CLASS = "<img src=x> **a**.csv", "<i>x</i> :red[y]", "[b](http://127.0.0.1:1)"


def test_an_upload_is_previewed_corrected_and_trained_on_and_its_markup_stays_text(page):
    rows = [f"{k // 3};{k * 7 % 5},5;{CLASS if k // 3 % 2 else '=1+1'};{k // 6}" for k in range(36)]
    content = "\ufeffMy data\r\n\r\n" + "\r\n".join([f"Set;{COLUMN};kind;batch", *rows])
    page.goto("/train")
    page.get_by_text("Upload your own data").click()
    page.locator("input[type=file]").set_input_files({"name": NAME, "mimeType": "text/csv", "buffer": content.encode()})
    expect(page.get_by_role("alert")).to_contain_text("any of the columns 'kind' and 'batch' could be the target")

    page.get_by_role("combobox", name="Target column").click()
    page.get_by_role("option", name="kind").click()
    about = page.locator(".own-table.about")
    for text in ("12 sets of 3 elements", NAME, COLUMN, CLASS):
        expect(about).to_contain_text(text)
    assert about.locator("img, i, strong, a").count() == 0

    page.goto(page.url + "&steps=2")  # the link holds the file and the correction
    expect(about).to_contain_text(CLASS)
    press(page, "Play")
    expect(page.get_by_text("Test accuracy, shuffled")).to_be_visible()
    (folder,) = jobs.runs_folder().glob("*/")
    assert load_run(folder).task.classes == ("=1+1", CLASS)

    page.get_by_text("Its sensitivity").click()
    expect(page.get_by_role("heading", name="deepsets on img-src-x-a.csv")).to_be_visible()
    expect(chart(page, "orbit-0")).to_contain_text("probability of")


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMS)
def test_each_form_is_read_as_an_upload(page, name):
    content, summary, model = FORMS[name]
    page.goto("/train?task=your own file")
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "text/plain", "buffer": content()})
    expect(page.locator(".own-table.about")).to_contain_text(summary)
    if name in WITHOUT_TARGETS:
        targets = {"name": "targets.txt", "mimeType": "text/plain", "buffer": b"a\nb\n" * 6}
        page.get_by_test_id("stMain").locator("input[type=file]").set_input_files(targets)
    if model:
        expect(page.get_by_role("button", name="Play")).to_be_enabled()
    else:
        expect(page.get_by_role("alert")).to_contain_text("training needs 5")
