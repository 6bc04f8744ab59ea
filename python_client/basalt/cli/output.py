"""Prints results and failures. Scripts written for SPDK read standard output, so it matches."""

import json
import shlex
import sys

from ..errors import BasaltError, RpcError
from ..keys import hide_secrets
from ..urls import hide_passwords
from .table import Output
from .usage import PROGRAM, UsageError


def print_json(value: object, indent: int = 2) -> None:
    print(json.dumps(value, indent=indent if indent >= 0 else None))


def print_result(result: object, output: Output) -> None:
    if output in ("bare", "words") and isinstance(result, str):
        print(result)
    elif output == "words" and isinstance(result, list):
        print(shlex.join(result))
    elif output != "none":
        print_json(result)


def print_request(request: object) -> None:
    print("Request:")
    print_json(request)


def warn(message: str) -> None:
    sys.stdout.flush()
    print(f"{PROGRAM}: {hide_secrets(hide_passwords(message))}", file=sys.stderr)


def report(error: BasaltError, where: str = "") -> int:
    """Returns the exit status."""
    if isinstance(error, RpcError):
        params = error.params if isinstance(error.params, dict) else {}
        print("request:")
        request = {**params, "method": error.method, "req_id": error.request_id}
        print(hide_secrets(json.dumps(request, indent=2)))
        print("Got JSON-RPC error response\nresponse:")
        print_json({"code": error.code, "message": error.message})
        return 1
    if isinstance(error, UsageError):
        sys.stdout.flush()
        sys.stderr.write(error.usage)
    warn(f"error: {where}{error}")
    return 2 if isinstance(error, UsageError) else 1
