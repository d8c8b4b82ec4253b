"""The course and the dashboard on hubs, on other ports, and in Colab."""

import json
import os
import resource
import socket

import plotly.graph_objects as go
import plotly.io as pio
import pytest
from typer.testing import CliRunner

from permlab.cli import app, launcher
from permlab.lessons import show
from permlab.lessons.editions import copy_course
from support import refused


def copied(folder, *flags):
    result = CliRunner().invoke(app, ["notebooks", str(folder), "--no-lab", *flags])
    return result, (folder / "11-your-own-model.ipynb").read_text(encoding="utf-8") if result.exit_code == 0 else ""


def test_the_lessons_link_to_where_the_dashboard_is(tmp_path, monkeypatch, home):
    monkeypatch.delenv("JUPYTERHUB_SERVICE_PREFIX", raising=False)
    assert "](http://127.0.0.1:8501/audit)" in copied(tmp_path / "default")[1]
    assert "](http://127.0.0.1:8600/audit)" in copied(tmp_path / "port", "--dashboard", "8600")[1]
    assert "pass a port, a path" in str(copied(tmp_path / "wrong", "--dashboard", "javascript:1")[0].exception)
    with socket.create_server(("127.0.0.1", 0)) as server:
        home.mkdir(exist_ok=True)
        port = server.getsockname()[1]
        (home / "dashboard.json").write_text(json.dumps({"pid": os.getpid(), "port": port}))
        assert f"](http://127.0.0.1:{port}/audit)" in copied(tmp_path / "running")[1]
    assert "](http://127.0.0.1:8501/audit)" in copied(tmp_path / "ended")[1]
    monkeypatch.setenv("JUPYTERHUB_SERVICE_PREFIX", "/user/student-7/")
    assert "](/user/student-7/permlab/audit)" in copied(tmp_path / "hub")[1]


def test_the_solved_edition_says_why_it_copies_nothing_over_the_students(tmp_path):
    before = copied(tmp_path)[1]
    result, after = copied(tmp_path, "--solved")
    assert after == before and "notebooks of the other edition" in result.output
    assert "other edition" not in copied(tmp_path)[0].output


def test_a_disk_that_fills_up_leaves_no_half_of_a_lesson(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with refused("cannot write the course"):
            copy_course(tmp_path, "students")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    again = copy_course(tmp_path, "students")
    assert again.kept == []
    assert all(json.loads(file.read_bytes())["cells"] for file in tmp_path.glob("*.ipynb"))


@pytest.mark.parametrize(
    ("renderer", "kind"),
    [("colab", "text/html"), ("notebook", "text/html"), ("vscode", "application/vnd.plotly.v1+json")],
)
def test_a_figure_takes_the_form_of_plotlys_renderer(monkeypatch, renderer, kind):
    shown = []
    monkeypatch.delenv("PERMLAB_STILLS", raising=False)
    monkeypatch.setattr(pio.renderers, "default", renderer)
    for name in ("display", "display_html"):
        monkeypatch.setattr(f"IPython.display.{name}", lambda bundle, **_: shown.append(bundle))
    show(go.Figure(go.Bar(y=[1])))
    assert list(shown[-1]) == [kind]
    assert "displaylogo" in str(shown[-1])


def test_a_foreign_origin_is_refused_without_a_request_to_the_outside(monkeypatch):
    from streamlit import net_util
    from streamlit.web.server.server_util import is_url_from_allowed_origins

    contacts = []
    monkeypatch.setattr("requests.get", lambda url, **_: contacts.append(url))
    monkeypatch.setattr(socket.socket, "connect", lambda self, address: contacts.append(address))
    for name in ("get_external_ip", "get_internal_ip"):  # They are put back after the test.
        monkeypatch.setattr(net_util, name, getattr(net_util, name))
    monkeypatch.setattr(launcher, "_run", lambda *_: None)
    monkeypatch.setattr("permlab._core.devices.threads_share_the_device", False, raising=False)
    monkeypatch.setattr(launcher, "_keep_memory_flat", lambda: None)
    launcher.serve("127.0.0.1", launcher.choose_port(None), False)
    assert not is_url_from_allowed_origins("http://example.invalid")
    assert contacts == []
