"""`permlab dashboard`."""

from typing import Annotated

import typer

from permlab import auditing, training
from permlab.cli import launcher
from permlab.cli.commands.flags import DefaultDevice, Port, set_default_device
from permlab.cli.launcher import LOOPBACK, choose_port, serve


def dashboard(
    port: Port = None,
    browser: Annotated[bool, typer.Option(help="Open the dashboard in a browser.")] = True,
    host: Annotated[str, typer.Option(help="Anyone who can reach this address can start runs.")] = LOOPBACK,
    model: Annotated[
        str | None, typer.Option(metavar="FILE.py:FUNCTION", help="It returns your model, its inputs and any targets.")
    ] = None,
    device: DefaultDevice = None,
    base_path: Annotated[str, typer.Option(help="The path under which a proxy serves it.")] = "",
) -> None:
    """Serve the dashboard."""
    set_default_device(device)
    port = choose_port(port, host)
    if model is not None:
        launcher.own_model = auditing.load_model(model)
        with launcher.own_model.running():  # a model that does not run is refused here, and not on every page
            pass
        if launcher.own_model.training_data:
            training.Settings.of(launcher.own_model.task, launcher.own_model.module)
    address = f"http://{host}:{port}/{base_path.strip('/')}".rstrip("/")
    print(f"Starting the dashboard at {address}  (Ctrl+C stops it)", flush=True)
    serve(host, port, browser, base_path)
