#!/usr/bin/env python3
"""Generate code and documentation from the RPC schema."""

import argparse
import sys
from pathlib import Path

from generator import outputs
from generator.load import load
from generator.model import Method, SchemaError

SCHEMA = Path(__file__).resolve().parent
REPOSITORY = SCHEMA.parent.parent


def rewrite_committed(methods: list[Method]) -> None:
    files = outputs.committed_files(methods)
    outputs.write(REPOSITORY, outputs.outdated(REPOSITORY, files))
    for name in outputs.orphans(REPOSITORY, files):
        (REPOSITORY / name).unlink()


def check_committed(methods: list[Method]) -> int:
    files = outputs.committed_files(methods)
    stale = [*outputs.outdated(REPOSITORY, files), *outputs.orphans(REPOSITORY, files)]
    for name in stale:
        print(f"{name} is stale; run rpc/schema/generate.py --committed", file=sys.stderr)
    return 1 if stale else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("--c", type=Path, metavar="OUTDIR", help="write the daemon's C sources")
    job.add_argument(
        "--committed", action="store_true", help="rewrite the client's modules and docs/rpc.md"
    )
    job.add_argument("--check", action="store_true", help="fail if --committed would change a file")
    options = parser.parse_args()
    try:
        methods = load(SCHEMA)
        if options.check:
            return check_committed(methods)
        if options.committed:
            rewrite_committed(methods)
        else:
            outputs.write(options.c, outputs.c_files(methods))
    except SchemaError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
