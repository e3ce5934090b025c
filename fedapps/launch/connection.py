"""Run on a SuperLink that is already running, named by a connection in Flower's configuration."""

import json
import os
import ssl
import tomllib
from pathlib import Path
from typing import Any

from fedapps.launch.control import Control, Unreachable
from fedapps.launch.events import ENROLLED_KEY, Progress, RunConfig
from fedapps.launch.processes import unwinding_on_termination
from fedapps.launch.runs import run_to_end
from fedmethods.errors import InputError

BUILT_IN_RUNNERS = ("inprocess", "ray")


def run_on_connection(name: str, run_config: RunConfig, progress: Progress) -> None:
    """Run fedapps on the SuperLink of connection `name`, and raise what its ServerApp raised."""
    with unwinding_on_termination(), _open(name) as control:
        try:
            nodes = control.nodes()
        except Unreachable as error:
            raise Unreachable(
                f"{error} Is the coordinator of '{name}' running? "
                "Start it with `fedapps coordinator start`."
            ) from error
        enrolled = [node.name for node in nodes if node.is_enrolled and node.name]
        progress(f"Submitting the run to '{name}' at {control.address}")
        run_to_end(control, {**run_config, ENROLLED_KEY: json.dumps(enrolled)}, progress)


def flower_config_file() -> Path:
    """Return the file in which Flower keeps this user's connections."""
    return Path(os.getenv("FLWR_HOME") or Path.home() / ".flwr") / "config.toml"


def read_connections() -> dict[str, dict[str, Any]]:
    """Return each connection's table, by name."""
    file = flower_config_file()
    try:
        tables = tomllib.loads(file.read_text(encoding="utf-8")).get("superlink", {})
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read Flower's connections from {file}: {error}") from error
    return {name: table for name, table in tables.items() if isinstance(table, dict)}


def _open(name: str) -> Control:
    connections = read_connections()
    if name not in connections:
        usable = [known for known, table in connections.items() if not _is_managed(table)]
        raise InputError(
            f"There is no connection '{name}' in {flower_config_file()}. Choose from: "
            f"{', '.join([*BUILT_IN_RUNNERS, *usable])}. `fedapps coordinator init` makes one."
        )
    table = connections[name]
    if _is_managed(table):
        raise InputError(f"Connection '{name}' is Flower's local simulation. Use `--on ray`.")
    authority = table.get("root-certificates")
    try:
        return Control(
            table["address"],
            tls=not table.get("insecure", False),
            authority=Path(authority) if authority else None,
        )
    except (OSError, ssl.SSLError) as error:
        raise InputError(
            f"Cannot read {authority}, the root-certificates of connection '{name}': {error}. "
            f"Correct the path in {flower_config_file()}."
        ) from error


def _is_managed(table: dict[str, Any]) -> bool:
    """Tell whether the connection stands for the SuperLink that `flwr run` starts by itself."""
    return str(table.get("address", ":local:")).startswith(":local")
