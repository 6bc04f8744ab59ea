"""A configuration of bdevs, in the form that every program loads."""

import json
from pathlib import Path

Call = dict[str, object]


def call(method: str, /, **params: object) -> Call:
    return {"method": method, "params": params}


def config_text(*calls: Call) -> str:
    return json.dumps({"subsystems": [{"subsystem": "bdev", "config": calls}]}, indent=2)


def write_config(folder: Path, *calls: Call) -> Path:
    path = folder / "config.json"
    path.write_text(config_text(*calls))
    return path
