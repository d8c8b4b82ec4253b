"""`permlab doctor`."""

from dataclasses import asdict

import typer

from permlab.cli.commands.flags import Device, Json, Port
from permlab.reports.terminal import print_json, print_table


def doctor(device: Device = "auto", port: Port = None, as_json: Json = False) -> None:
    """Check versions, device, data and port. Exits with 1 if the dashboard could not run."""
    from permlab.cli.preflight import preflight

    checks = preflight(device, port)
    passed = all(check.status != "problem" for check in checks)
    if as_json:
        print_json({"passed": passed, "checks": [asdict(check) for check in checks]})
    else:
        print_table("Ready" if passed else "Not ready", [(c.status, c.name, c.detail) for c in checks])
    raise typer.Exit(0 if passed else 1)
