"""A real Jupyter server with jupyter-server-proxy, under a base path and a token, as a hub starts one."""

import http.client
import os
import re
import socket
import stat
import subprocess
import sys
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect
from reading import chart, go_to, press

from permlab import bundled
from support import WEBSOCKET, wait_until

pytestmark = pytest.mark.slow
PREFIX, HUB_HOST = "/user/student-7/", "hub.localhost"


@pytest.fixture
def hub(tmp_path, home):
    """The port of the Jupyter server, and its process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(tmp_path / name) for name in folders}
    environment |= {"JUPYTER_TOKEN": "test", "JUPYTERHUB_SERVICE_PREFIX": PREFIX, "OMP_NUM_THREADS": "1"}
    (tmp_path / "JUPYTER_CONFIG_DIR").mkdir()
    settings = f"c.ServerApp.base_url = {PREFIX!r}\nc.ServerApp.local_hostnames = [{HUB_HOST!r}]\n"
    (tmp_path / "JUPYTER_CONFIG_DIR" / "jupyter_server_config.py").write_text(settings)
    command, log = [sys.executable, "-m", "permlab", "notebooks", "--no-browser", "--port", str(port)], tmp_path / "log"
    with log.open("w") as file, subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=file) as process:
        try:
            wait_until(lambda: "Control-C" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield port, psutil.Process(process.pid)
        finally:
            with suppress(psutil.Error):
                for started in (*psutil.Process(process.pid).children(recursive=True), process):
                    started.kill()


def status(port, path, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status


def test_the_dashboard_opens_from_the_launcher_and_from_a_lesson_and_needs_the_token(page, hub):
    port, jupyter = hub
    stream = f"{PREFIX}permlab/_stcore/stream"
    assert status(port, f"{PREFIX}permlab/") == 302, "It leads to the login page."
    assert status(port, stream, **WEBSOCKET) == 403

    page.goto(f"http://127.0.0.1:{port}{PREFIX}lab?token=test")
    with page.context.expect_page() as opened:
        page.locator(".jp-LauncherCard", has_text="permlab").click()
    dashboard = opened.value
    go_to(dashboard, "Train")
    dashboard.wait_for_url(re.compile(f"{PREFIX}permlab/train"))
    dashboard.goto(f"http://127.0.0.1:{port}{PREFIX}permlab/train?model=mlp&steps=20")
    chart(dashboard, "loss")
    press(dashboard, "Play")
    expect(dashboard.get_by_text("mlp on max · seed 0")).to_be_visible()
    expect(dashboard.get_by_text("Finished")).to_be_visible()
    dashboard.get_by_text("Upload your own data").click()
    dashboard.locator("input[type=file]").set_input_files(bundled("data") / "samples" / "shapes.csv")
    expect(dashboard.locator(".own-table.about")).to_contain_text("shapes.csv")
    dashboard.goto(f"http://127.0.0.1:{port}{PREFIX}permlab/runs?run=max-mlp-1")
    with dashboard.expect_download() as download:
        press(dashboard, "Download")
    assert zipfile.is_zipfile(download.value.path())
    assert page.get_by_text("official Jupyter news").count() == 0

    page.goto(f"http://127.0.0.1:{port}{PREFIX}lab/tree/11-your-own-model.ipynb")
    page.get_by_role("tab", name="11-your-own-model.ipynb").wait_for()
    link = page.get_by_role("link", name="a gallery of faulty models")
    wait_until(lambda: page.locator(".jp-Notebook:visible").hover() or page.mouse.wheel(0, 2000) or link.is_visible())
    with page.context.expect_page() as opened:
        link.click()
    expect(opened.value.locator(".verdict").first).to_contain_text("Audit of the faulty model")

    server = next(each for each in jupyter.children() if "dashboard" in each.cmdline())
    assert [each for each in server.net_connections("inet") if each.status == "LISTEN"] == [], "It has no port."
    (path,) = {Path(each.laddr) for each in server.net_connections("unix") if each.laddr}
    assert (path.parent.stat().st_uid, stat.S_IMODE(path.parent.stat().st_mode)) == (os.getuid(), 0o700)

    (cookie,) = [
        f"{each['name']}={each['value']}" for each in page.context.cookies() if each["name"].startswith("username")
    ]
    logged_in = {"Cookie": cookie, **WEBSOCKET}
    assert status(port, stream, Origin="http://example.invalid", **logged_in) == 403
    at_the_hub = {"Host": HUB_HOST, "Origin": f"http://{HUB_HOST}", "Authorization": "token test"}
    assert state_of_a_websocket(port, stream, at_the_hub) == "open"


def state_of_a_websocket(port, path, headers):
    """Whether a websocket stays open. The proxy may accept one first, and close it when the dashboard refuses it."""
    lines = [f"GET {path} HTTP/1.1", *(f"{name}: {value}" for name, value in (WEBSOCKET | headers).items()), "", ""]
    with socket.create_connection(("127.0.0.1", port), timeout=3) as connection:
        connection.sendall("\r\n".join(lines).encode())
        assert b" 101 " in connection.recv(4096)
        try:
            return "closed" if connection.recv(1) in (b"", b"\x88") else "open"
        except TimeoutError:
            return "open"
