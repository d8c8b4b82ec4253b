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
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from permlab import auditing
from permlab._core import PermlabError, bundled, explained, home, whole_number, write_json

LOOPBACK = "127.0.0.1"
_M_ARENA_MAX = -8
DEFAULT_PORT = 8501
_ADDRESS_FILE = "dashboard.json"
_LONGEST_SOCKET_PATH = 103
"""In bytes. This is the limit of macOS, and that of Linux is 107."""

own_model: "auditing.OwnModel | None" = None
"""Set by `--model`. The pages run in the same process, and this is the only way for a user's code to reach them."""


def port_problem(port: int, host: str = LOOPBACK) -> str | None:
    """Why nothing can listen there, or None if the port is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, whole_number("the port", port, 1, 65_535)), family=family).close()
    except OSError as error:
        return os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "no such address"
    return None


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


def server_options(host: str, port: int, browser: bool, base_path: str = "") -> list[str]:
    """Streamlit's flags, for a server on a port."""
    settings = _settings(host, browser, base_path) | {"server.port": port}
    return [
        f"--{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, values in settings.items()
        for value in (values if isinstance(values, list) else [values])
    ]


def _settings(host: str, browser: bool, base_path: str) -> dict[str, Any]:
    """Streamlit's settings. By default it would listen on every interface and send usage statistics."""
    return {
        "server.address": host,
        "server.allowedHosts": list(dict.fromkeys(["localhost", LOOPBACK, host])) if _is_loopback(host) else [],
        "server.baseUrlPath": base_path.strip("/"),
        "server.headless": not browser,
        "server.showEmailPrompt": False,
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


def serve(host: str, port: int, browser: bool, base_path: str = "") -> None:
    """Serve the dashboard on a port until interrupted."""
    from streamlit.web.cli import main

    _prepare_the_process()
    if not base_path:
        with suppress(OSError):  # Only the lessons' links would miss it.
            home().mkdir(parents=True, exist_ok=True)
            write_json(home() / _ADDRESS_FILE, {"pid": os.getpid(), "port": port})
    options = server_options(host, port, browser, base_path)
    main(["run", str(bundled("dashboard") / "app.py"), *options], prog_name="permlab")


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
    """Serve the dashboard on a socket until interrupted. Streamlit's own command can only open a port."""
    import streamlit
    import uvicorn
    from streamlit.web.bootstrap import load_config_options

    _prepare_the_process()
    sys.path.insert(0, str(bundled("dashboard")))  # The pages import `parts` and `views` from there.
    load_config_options(_settings(LOOPBACK, False, base_path))
    app = streamlit.App(bundled("dashboard") / "app.py")
    with suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listening])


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
