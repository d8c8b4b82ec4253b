"""On a loopback port, the dashboard answers only to the user who started it."""

import http.client
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import psutil
import pytest

from permlab.cli import launcher, peers
from support import WEBSOCKET, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's tables of sockets")

NOBODY = 65534
AS_ROOT = pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="only root can become another user")
CLIENT = """
import os, socket, sys
address = ("127.0.0.1".encode("idna"), int(sys.argv[1]))
os.setuid(int(sys.argv[2]))
with socket.create_connection(address, 120) as connection:
    connection.sendall(sys.argv[3].encode())
    print(connection.recv(1000).decode())
"""


def client_of(user, port, request):
    command = [sys.executable, "-c", CLIENT, str(port), str(user), request]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def answer_to(user, port, path, **headers):
    lines = [f"GET {path} HTTP/1.1", "Host: localhost", *(f"{name}: {value}" for name, value in headers.items())]
    return client_of(user, port, "\r\n".join([*lines, "", ""])).communicate()[0]


@contextmanager
def connection(listen_on="127.0.0.1", connect_to="127.0.0.1"):
    """The client's socket, and both addresses as the server sees them."""
    try:
        server = socket.create_server((listen_on, 0), family=socket.AF_INET6 if ":" in listen_on else socket.AF_INET)
        client = socket.create_connection((connect_to, server.getsockname()[1]))
    except OSError:
        pytest.skip("needs IPv6")
    with server, client, server.accept()[0] as accepted:
        yield client, (accepted.getpeername(), accepted.getsockname())


@pytest.mark.parametrize("system", ["Linux", "Darwin"])
@pytest.mark.parametrize("hosts", [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "::ffff:127.0.0.1"), ("::1", "::1")])
def test_an_own_connection_is_known_for_as_long_as_it_is_open(system, hosts, monkeypatch):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.release", lambda: "6.1")
    monkeypatch.setattr(psutil, "process_iter", lambda: [psutil.Process()])
    with connection(*hosts) as (client, ends):
        assert peers.is_own(*ends)
        assert not peers.is_own(("127.0.0.2", ends[0][1]), ends[1])
        client.close()
        assert not peers.is_own(*ends)


@AS_ROOT
@pytest.mark.parametrize(("system", "release"), [("Linux", "6.1"), ("Linux", "6.1-microsoft-WSL2"), ("Darwin", "24")])
@pytest.mark.parametrize("user", [0, NOBODY])
def test_a_process_of_another_user_is_told_from_an_own_one(system, release, user, monkeypatch):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.release", lambda: release)
    with socket.create_server(("127.0.0.1", 0)) as server, client_of(user, server.getsockname()[1], "") as client:
        monkeypatch.setattr(psutil, "process_iter", lambda: [psutil.Process(client.pid)])
        with server.accept()[0] as accepted:
            ends = accepted.getpeername(), accepted.getsockname()
            assert peers.is_own(*ends) == (user == 0)
            if system == "Linux":
                monkeypatch.setattr(os, "geteuid", lambda: NOBODY)
                assert peers.is_own(*ends)
        client.communicate()


def test_under_wsl_a_browser_of_windows_is_let_in(monkeypatch):
    monkeypatch.setattr("platform.release", lambda: "4.4.0-19041-Microsoft")
    monkeypatch.setattr(peers, "_LINUX_TABLES", ())
    assert peers.is_own(("127.0.0.1", 50000), ("127.0.0.1", 8501))


@pytest.mark.parametrize(
    ("host", "any_user", "is_guarded"),
    [("127.0.0.1", False, True), ("localhost", False, True), ("127.0.0.1", True, False), ("0.0.0.0", False, False)],
)
def test_the_browser_opens_and_only_a_flag_lets_others_in(host, any_user, is_guarded, monkeypatch):
    protocols, opened, is_open = [], [], threading.Event()
    monkeypatch.setattr(launcher, "_prepare_the_process", lambda: None)
    monkeypatch.setattr(launcher, "_listening", lambda *_: socket.socket())
    monkeypatch.setattr(launcher, "_run", lambda listening, settings, protocol: protocols.append(protocol))
    monkeypatch.setattr("streamlit.cli_util.open_browser", lambda address: (opened.append(address), is_open.set()))
    launcher.serve(host, 8600, True, "/class/", any_user)
    assert protocols == [peers.OwnerOnly if is_guarded else "auto"]
    assert is_open.wait(60) and opened == [f"http://{host.replace('0.0.0.0', 'localhost')}:8600/class"]


def test_the_real_server_answers_its_owner_refuses_others_and_stops_on_ctrl_c():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(
        [sys.executable, "-m", "permlab", "dashboard", "--no-browser", "--port", str(port)]
    ) as server:
        try:
            wait_until(lambda: server.poll() is not None or launcher.running_dashboard())
            with closing(http.client.HTTPConnection("localhost", port, timeout=120)) as own:
                own.request("GET", "/train?task=max")
                assert own.getresponse().status == 200
            assert answer_to(os.geteuid(), port, "/_stcore/stream", **WEBSOCKET).startswith("HTTP/1.1 101")
            if os.geteuid() == 0:
                for path, headers in (("/train", {}), ("/_stcore/stream", WEBSOCKET)):
                    answer = answer_to(NOBODY, port, path, **headers)
                    assert answer.startswith("HTTP/1.1 403") and "start your own" in answer
            server.send_signal(signal.SIGINT)
            assert server.wait(60) == 0
        finally:
            server.kill()
