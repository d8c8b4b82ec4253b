"""Starting the dashboard's server."""

import ctypes
import errno
import gc
import ipaddress
import json
import os
import platform
import socket
import stat
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from permlab import auditing
from permlab._core import PermlabError, bundled, explained, home, whole_number, write_json

LOOPBACK = "127.0.0.1"
_EVERY_INTERFACE = ("0.0.0.0", "::")
_M_ARENA_MAX = -8
DEFAULT_PORT = 8501
_ADDRESS_FILE = "dashboard.json"
_LONGEST_SOCKET_PATH = 103
"""In bytes. This is the limit of macOS, and that of Linux is 107."""

own_model: "auditing.OwnModel | None" = None
"""Set by `--model`. The pages run in the same process, and this is the only way for a user's code to reach them."""


def port_problem(port: int, host: str = LOOPBACK) -> str | None:
    """Why nothing can listen there, or None if the port is free."""
    try:
        _listening(host, port).close()
    except OSError as error:
        return os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "no such address"
    return None


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    address = host, whole_number("the port", port, 1, 65_535)
    return socket.create_server(address, family=family, dualstack_ipv6=host == "::" and socket.has_dualstack_ipv6())


def choose_port(port: int | None, host: str = LOOPBACK) -> int:
    """The port asked for or, if none was, the first free one from 8501 on."""
    first = DEFAULT_PORT if port is None else port
    problem = port_problem(first, host)
    if problem is None:
        return first
    free = next((other for other in range(DEFAULT_PORT, DEFAULT_PORT + 100) if not port_problem(other, host)), None)
    if free is None:
        raise PermlabError(f"cannot listen on {host} ({problem}); check --host, or leave it out")
    if port is None:
        return free
    raise PermlabError(f"port {port} is busy or closed ({problem}); stop what is using it, or pass --port {free}")


def streamlit_settings(host: str, base_path: str = "") -> dict[str, Any]:
    """By default Streamlit would answer to any name and send usage statistics."""
    return {
        "server.address": host,
        "server.allowedHosts": list(dict.fromkeys(["localhost", LOOPBACK, host])) if _is_loopback(host) else [],
        "server.baseUrlPath": base_path.strip("/"),
        "server.headless": True,
        "server.fileWatcherType": "none",
        "browser.gatherUsageStats": False,
        "runner.postScriptGC": False,  # with torch loaded, a collection costs over 100 ms
        "runner.fastReruns": False,  # otherwise two runs of the script could change one session at the same time
        "runner.magicEnabled": False,
        "client.toolbarMode": "minimal",
        "client.showErrorDetails": "none",
        "client.showErrorLinks": False,
        "logger.hideWelcomeMessage": True,
        "global.developmentMode": False,
        "theme.base": "light",
        "theme.primaryColor": "#0072B2",
    }


def serve(host: str, port: int, browser: bool, base_path: str = "", any_user: bool = False) -> None:
    """Serve the dashboard on a port until interrupted. On loopback it answers only to this user, unless `any_user`."""
    from streamlit.cli_util import open_browser

    from permlab.cli.peers import OwnerOnly

    _prepare_the_process()
    with explained(f"cannot listen on port {port}", "stop what is using it, or pass another --port"):
        listening = _listening(host, port)
    if not base_path:
        with suppress(OSError):  # Only the lessons' links would miss it.
            home().mkdir(parents=True, exist_ok=True)
            write_json(home() / _ADDRESS_FILE, {"pid": os.getpid(), "port": port})
    if browser:  # A browser that runs in the terminal would block this thread.
        own_host = "localhost" if host in _EVERY_INTERFACE else host
        threading.Thread(target=open_browser, args=[address_of(own_host, port, base_path)], daemon=True).start()
    with listening:
        settings = streamlit_settings(host, base_path) | {"server.port": port}
        _run(listening, settings, OwnerOnly if _is_loopback(host) and not any_user else "auto")


def address_of(host: str, port: int, base_path: str) -> str:
    """What to open in a browser."""
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/{base_path.strip('/')}".rstrip("/")


def has_unix_sockets() -> bool:
    """Whether a server can listen on a Unix socket, which is a file that takes the place of a port."""
    return platform.system() != "Windows"


def private_socket(path: Path) -> socket.socket:
    """Listen on a Unix socket that no other user can reach, since its folder is closed to them."""
    if not has_unix_sockets():
        raise PermlabError("Windows has no Unix sockets; leave out --socket")
    remedy = "pass a short path in a folder of your own that was made with `mkdir -m 700`"
    with explained(f"cannot listen on {path}", remedy):
        folder = path.parent.stat()
        if folder.st_uid != os.getuid() or folder.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            raise PermlabError(f"other users can open the folder of {path}; {remedy}")
        if len(os.fsencode(path)) > _LONGEST_SOCKET_PATH:
            raise PermlabError(f"the path {path} is too long for a socket; {remedy}, or on a hub set a short TMPDIR")
        if path.is_socket() and not _has_a_server(path):  # A server that has ended leaves its file behind.
            path.unlink()
        if path.exists():
            raise PermlabError(f"{path} is already in use; stop the server that listens there, or pass another path")
        return socket.create_server(str(path), family=socket.AF_UNIX)


def _has_a_server(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(path)) != errno.ECONNREFUSED


def serve_on_socket(listening: socket.socket, base_path: str = "") -> None:
    """Serve the dashboard on the result of `private_socket` until interrupted."""
    _prepare_the_process()
    _run(listening, streamlit_settings(LOOPBACK, base_path), "auto")


def _run(listening: socket.socket, settings: dict[str, Any], protocol: Any) -> None:
    """Streamlit's own command can neither listen on a Unix socket nor check who connects, so uvicorn is run here."""
    import streamlit
    import uvicorn
    from streamlit.web.bootstrap import load_config_options

    sys.path.insert(0, str(bundled("dashboard")))  # The pages import `parts` and `views` from there.
    load_config_options(settings)
    config = uvicorn.Config(
        streamlit.App(bundled("dashboard") / "app.py"),
        http=protocol,
        log_level="warning",
        # These three are the values that Streamlit gives to uvicorn.
        ws_max_size=streamlit.get_option("server.maxMessageSize") * 10**6,
        ws_per_message_deflate=False,
        ws_ping_timeout=30,
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listening])


def _prepare_the_process() -> None:
    import torch

    import permlab.training.loop  # noqa: F401  (loaded now, so that the first page does not open on a spinner)
    from permlab._core import devices

    torch.set_num_threads(1)  # the pages' work is small, and training needs the other cores
    devices.threads_share_the_device = True
    never_look_up_addresses()
    _keep_memory_flat()


def running_dashboard() -> str | None:
    """The address of the dashboard that this user has started last, if it is still running."""
    try:
        stored = json.loads((home() / _ADDRESS_FILE).read_bytes())
        port, is_alive = int(stored["port"]), psutil.pid_exists(int(stored["pid"]))
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return f"http://{LOOPBACK}:{port}" if is_alive and port_problem(port) else None


def never_look_up_addresses() -> None:
    """Given a foreign origin, Streamlit asks another site for this machine's address. No setting stops that."""
    from streamlit import net_util

    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]


def _keep_memory_flat() -> None:
    """Limit the server's growth in memory.

    Python collects old reference cycles only when they approach a quarter of all objects, so torch's objects are left
    out of that count. Also, glibc gives each new thread its own heap, which keeps freed memory. Each rerun is a new
    thread, so all threads are made to share one heap.
    """
    gc.freeze()
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
