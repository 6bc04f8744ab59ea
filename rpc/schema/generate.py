#!/usr/bin/env python3
"""Generate code and documentation from the RPC schema."""

import argparse
import sys
from pathlib import Path

from generator import c_api, c_rpc
from generator.load import load
from generator.model import SchemaError


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--c", type=Path, metavar="OUTDIR", required=True)
    out = parser.parse_args().c
    try:
        methods = load(Path(__file__).resolve().parent)
    except SchemaError as error:
        print(error, file=sys.stderr)
        return 1
    for name, lines in {
        "api/api.h": c_api.header(methods),
        "api/api.c": c_api.source(methods),
        "rpc/handlers.h": c_rpc.handlers(methods),
        "rpc/types.c": c_rpc.tables(methods),
        "rpc/invoke.c": c_rpc.invoke(methods),
    }.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text("\n".join(lines).rstrip() + "\n", encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
