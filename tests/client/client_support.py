"""The schema, and a reader for what --dry-run prints."""

import json
from pathlib import Path

from generator.load import load

REPOSITORY = Path(__file__).resolve().parents[2]
METHODS = {method.name: method for method in load(REPOSITORY / "rpc/schema")}


def dry_run_requests(output):
    return [json.loads(text) for text in output.split("Request:\n")[1:]]
