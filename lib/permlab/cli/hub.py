"""The dashboard behind jupyter-server-proxy, as on JupyterHub and Binder, and the address that lessons link to."""

import os
import sys
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from permlab._core import PermlabError, bundled
from permlab.cli.launcher import LOOPBACK, has_unix_sockets, running_dashboard

PROXY_PATH = "permlab"
"""Where the proxy serves the dashboard, below Jupyter's own path. It is the name of the entry point."""
_PREFIX_VARIABLE = "JUPYTERHUB_SERVICE_PREFIX"
_SECONDS_TO_START = 180


def proxied_server() -> dict[str, Any]:
    """The entry point through which jupyter-server-proxy starts the dashboard and shows its tile.

    The proxy lets a request through only after Jupyter has checked its login, and the origin of a websocket. It then
    passes the request on as a local one. The dashboard listens on a Unix socket, in a private folder that the proxy
    makes. On a port, another user's program could take its place. Windows has no such sockets, so it gets a port.
    """
    on_socket = has_unix_sockets()
    where = ["--socket", "{unix_socket}"] if on_socket else ["--no-browser", "--port", "{port}"]
    host = LOOPBACK if on_socket else f"{LOOPBACK}:{{port}}"
    flags = [*where, "--base-path", f"{{base_url}}{PROXY_PATH}"]
    return {
        "command": [sys.executable, "-P", "-m", "permlab", "dashboard", *flags],
        "unix_socket": on_socket,
        "absolute_url": True,
        "timeout": _SECONDS_TO_START,
        "request_headers_override": {"Host": host, "Origin": f"http://{host}"},
        "launcher_entry": {"title": "permlab", "icon_path": str(bundled("data") / "jupyter" / "icon.svg")},
    }


def is_on_a_hub() -> bool:
    """Whether this process belongs to a user's server on a hub. Its terminals and notebooks do."""
    return bool(os.environ.get(_PREFIX_VARIABLE))


def path_on_the_hub() -> str:
    """Where the hub serves this user's dashboard, such as `/user/ada/permlab`."""
    return f"{os.environ[_PREFIX_VARIABLE].rstrip('/')}/{PROXY_PATH}"


def how_to_open_on_the_hub() -> str:
    """A sentence that leads a user to their dashboard. It is an error if the hub cannot serve one."""
    if not has_unix_sockets():
        raise PermlabError("a hub on Windows cannot keep a dashboard from its other users; use a hub on Linux")
    if find_spec("jupyter_server_proxy") is None:
        raise PermlabError(
            "on a hub, the dashboard is served by jupyter-server-proxy, which is missing; ask the hub's administrator "
            "to install permlab with its notebooks extra"
        )
    return f"Press the permlab tile in JupyterLab's launcher, or open {path_on_the_hub()}/ at the hub's address."


def dashboard_address(given: str | None) -> str | None:
    """Where the lessons' links should lead: to `given`, to the hub's dashboard, or to one that is running.

    None stands for the default port.
    """
    if given is None:
        return path_on_the_hub() if is_on_a_hub() else running_dashboard()
    if given.isdecimal():
        return f"http://{LOOPBACK}:{given}"
    if not (given.startswith("/") or urlsplit(given).scheme in ("http", "https")) or set(given) & set(' ()<>"'):
        raise PermlabError(
            f"--dashboard is {given!r}; pass a port, a path such as /user/ada/permlab, or an http address"
        )
    return given.rstrip("/")
