"""The dashboard behind jupyter-server-proxy, as on JupyterHub and Binder, and the address that lessons link to."""

import os
import sys
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from permlab._core import PermlabError, bundled
from permlab.cli.launcher import LOOPBACK, running_dashboard

PROXY_PATH = "permlab"
"""Where the proxy serves the dashboard, below Jupyter's own path. It is the name of the entry point."""
_SECONDS_TO_START = 180


def proxied_server() -> dict[str, Any]:
    """The entry point through which jupyter-server-proxy starts the dashboard and shows its tile.

    The proxy lets a request through only after Jupyter has checked its login, and the origin of a websocket. It then
    passes the request on as a local one, so the dashboard goes on refusing every other host and origin.
    """
    flags = ["--no-browser", "--port", "{port}", "--base-path", f"{{base_url}}{PROXY_PATH}"]
    return {
        "command": [sys.executable, "-P", "-m", "permlab", "dashboard", *flags],
        "absolute_url": True,
        "timeout": _SECONDS_TO_START,
        "request_headers_override": {"Host": f"{LOOPBACK}:{{port}}", "Origin": f"http://{LOOPBACK}:{{port}}"},
        "launcher_entry": {"title": "permlab", "icon_path": str(bundled("data") / "jupyter" / "icon.svg")},
    }


def dashboard_address(given: str | None) -> str | None:
    """Where the lessons' links should lead: to `given`, to the hub's dashboard, or to one that is running.

    None stands for the default port.
    """
    if given is None:
        prefix = os.environ.get("JUPYTERHUB_SERVICE_PREFIX")
        return (
            f"{prefix.rstrip('/')}/{PROXY_PATH}"
            if prefix and find_spec("jupyter_server_proxy")
            else running_dashboard()
        )
    if given.isdecimal():
        return f"http://{LOOPBACK}:{given}"
    if not (given.startswith("/") or urlsplit(given).scheme in ("http", "https")) or set(given) & set(' ()<>"'):
        raise PermlabError(
            f"--dashboard is {given!r}; pass a port, a path such as /user/ada/permlab, or an http address"
        )
    return given.rstrip("/")
