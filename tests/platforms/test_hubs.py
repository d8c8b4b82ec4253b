"""On a hub, only a user's own proxy can reach their dashboard. tests/browser/test_hub.py has the real proxy."""

import http.client
import json
import socket
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from typer.testing import CliRunner

from permlab.cli import app, hub, launcher
from support import WEBSOCKET, refused, wait_until

PREFIX = "/user/ada/"


@pytest.fixture
def path():
    """A socket's place in a folder that is made as jupyter-server-proxy makes one. `tmp_path` can be too long."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder) / "socket"


@pytest.fixture
def ports(monkeypatch):
    """On a hub: the hosts and ports on which the command would have served."""
    opened = []
    monkeypatch.setenv("JUPYTERHUB_SERVICE_PREFIX", PREFIX)
    monkeypatch.setattr("permlab.cli.commands.dashboard.serve", lambda host, port, *_: opened.append((host, port)))
    return opened


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def command_of_the_proxy(path, port):
    return [word.format(unix_socket=path, port=port, base_url=PREFIX) for word in hub.proxied_server()["command"]]


def status(path, address, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", timeout=60)) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(60)
        connection.sock.connect(str(path))
        connection.request("GET", f"{PREFIX}permlab/{address}", headers=headers)
        return connection.getresponse().status


def test_the_server_that_the_proxy_starts_answers_on_its_socket_and_has_no_port(path, monkeypatch):
    monkeypatch.setenv("JUPYTERHUB_SERVICE_PREFIX", PREFIX)
    with subprocess.Popen(command_of_the_proxy(path, free_port())) as process:

        def open_ports():
            return [each.laddr for each in psutil.Process(process.pid).net_connections("inet") if not each.raddr]

        try:
            wait_until(lambda: process.poll() is not None or path.exists() or open_ports())
            assert open_ports() == []
            assert hub.proxied_server()["unix_socket"] is True, "The proxy then makes the private folder."
            local = hub.proxied_server()["request_headers_override"]
            assert status(path, "train", **local) == 200
            assert status(path, "_stcore/stream", **local, **WEBSOCKET) == 101
            assert status(path, "_stcore/stream", Host="hub.localhost", **WEBSOCKET) == 403
            assert status(path, "_stcore/stream", Origin="http://example.invalid", **WEBSOCKET) == 403
            assert open_ports() == []
        finally:
            process.kill()


def test_in_a_terminal_of_a_hub_the_command_opens_no_port_and_leads_to_the_tile(ports):
    result = CliRunner().invoke(app, [])
    assert (result.exit_code, ports) == (0, [])
    assert "permlab tile" in result.output and "/user/ada/permlab/" in result.output


@pytest.mark.parametrize("flags", [["--port", "8600"], ["--device", "cpu"], ["--base-path", "/user/ada/proxy"]])
def test_on_a_hub_only_a_named_host_opens_a_port(ports, flags):
    result = CliRunner().invoke(app, ["dashboard", *flags])
    assert ports == []
    assert "started by the hub" in str(result.exception) and "/user/ada/permlab/" in str(result.exception)
    port = free_port()
    CliRunner().invoke(app, ["dashboard", "--host", "127.0.0.1", "--port", str(port)])
    assert ports == [("127.0.0.1", port)]


def test_a_hub_without_the_proxy_is_named_and_the_lessons_link_to_no_port(ports, monkeypatch):
    monkeypatch.setattr(hub, "find_spec", lambda name: None)
    result = CliRunner().invoke(app, [])
    assert ports == [] and "jupyter-server-proxy, which is missing" in str(result.exception)
    assert hub.dashboard_address(None) == "/user/ada/permlab"
    checks = json.loads(CliRunner().invoke(app, ["doctor", "--json"]).stdout)["checks"]
    assert [check["name"] for check in checks if check["status"] == "problem"] == ["hub"]


def test_on_windows_the_tile_of_your_own_jupyter_takes_a_port_and_a_hub_gets_none(ports, path, monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Windows")
    port = free_port()
    words = command_of_the_proxy("", port)[4:]
    assert not hub.proxied_server().get("unix_socket")
    result = CliRunner().invoke(app, words)
    assert ports == [] and "a hub on Windows" in str(result.exception)
    monkeypatch.delenv("JUPYTERHUB_SERVICE_PREFIX")
    CliRunner().invoke(app, words)
    assert ports == [("127.0.0.1", port)]
    assert "no Unix sockets" in str(CliRunner().invoke(app, ["dashboard", "--socket", str(path)]).exception)


def test_a_socket_needs_a_private_folder_and_replaces_only_that_of_an_ended_server(path):
    with launcher.private_socket(path), refused("already in use"):
        launcher.private_socket(path)
    launcher.private_socket(path).close()
    path.with_name("notes").write_text("mine")
    with refused("already in use"):
        launcher.private_socket(path.with_name("notes"))
    assert path.with_name("notes").read_text() == "mine"
    with refused("too long for a socket"):
        launcher.private_socket(path.with_name("s" * 110))
    with refused("No such file"):
        launcher.private_socket(path.parent / "absent" / "socket")
    path.parent.chmod(0o755)
    with refused("other users can open the folder"):
        launcher.private_socket(path)
