"""`permlab dashboard`."""

from pathlib import Path
from typing import Annotated

import typer

from permlab import auditing, training
from permlab._core import PermlabError
from permlab.cli import hub, launcher
from permlab.cli.commands.flags import DefaultDevice, Port, set_default_device
from permlab.cli.launcher import LOOPBACK, address_of, choose_port, private_socket, serve, serve_on_socket


def dashboard(
    port: Port = None,
    browser: Annotated[bool, typer.Option(help="Open the dashboard in a browser.")] = True,
    host: Annotated[
        str | None,
        typer.Option(help="By default 127.0.0.1. On a network, anyone who can reach it can read and delete runs."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="FILE.py:FUNCTION", help="It returns your model, its inputs and any targets.")
    ] = None,
    device: DefaultDevice = None,
    base_path: Annotated[str, typer.Option(help="The path under which a proxy serves it.")] = "",
    socket: Annotated[
        Path | None, typer.Option(help="Listen on this Unix socket in a private folder, and on no port.")
    ] = None,
    any_user: Annotated[
        bool, typer.Option("--any-user", help="Let every user of this machine in, as a proxy of another user needs.")
    ] = False,
) -> None:
    """Serve the dashboard. On a hub, say where the hub serves it."""
    if socket is not None and (host is not None or port is not None or any_user):
        raise PermlabError("--socket takes the place of a port; leave out --host, --port and --any-user")
    if hub.is_on_a_hub() and socket is None and host is None:
        _lead_to_the_hub(has_flags=port is not None or bool(model or device or base_path or any_user))
        return
    set_default_device(device)
    if socket is not None:
        with private_socket(socket.expanduser()) as listening:
            _load_own_model(model)
            print(f"Starting the dashboard on the socket {socket}  (Ctrl+C stops it)", flush=True)
            serve_on_socket(listening, base_path)
    else:
        host = host or LOOPBACK
        port = choose_port(port, host)
        _load_own_model(model)
        print(f"Starting the dashboard at {address_of(host, port, base_path)}  (Ctrl+C stops it)", flush=True)
        serve(host, port, browser, base_path, any_user)


def _lead_to_the_hub(has_flags: bool) -> None:
    """The hub's proxy starts the dashboard. A browser on another machine could not reach a port on loopback."""
    advice = hub.how_to_open_on_the_hub()
    if has_flags:
        raise PermlabError(
            f"on a hub, your dashboard is started by the hub, without flags. {advice} For your own model, use "
            f"`permlab audit` or a notebook. If you can forward a port, --host {LOOPBACK} opens one"
        )
    print(f"The hub starts your dashboard, behind your login. {advice}")


def _load_own_model(model: str | None) -> None:
    if model is None:
        return
    launcher.own_model = auditing.load_model(model)
    with launcher.own_model.running():  # a model that does not run is refused here, and not on every page
        pass
    if launcher.own_model.training_data:
        training.Settings.of(launcher.own_model.task, launcher.own_model.module)
