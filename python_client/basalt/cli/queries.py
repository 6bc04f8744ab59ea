"""Asks the daemon several things at once, for the commands that watch it."""

from collections.abc import Sequence
from typing import Any

from .. import older
from ..connection import Params
from ..errors import BasaltError, RpcError
from .output import print_request
from .session import Session

Query = str | tuple[str, dict[str, Any]]  # a method, with or without parameters


def _calls(queries: Sequence[Query]) -> list[tuple[str, Params]]:
    return [(query, {}) if isinstance(query, str) else query for query in queries]


def ask(session: Session, queries: Sequence[Query]) -> list[Any]:
    results = session.batch(_calls(queries))
    try:
        return [older.stand_in(each) if isinstance(each, RpcError) else each for each in results]
    except RpcError as error:
        # In one line: the user made no such request, and need not see it.
        raise BasaltError(error.message) from None


def ask_each(session: Session, method: str, nqns: Sequence[str]) -> dict[str, Any]:
    """By subsystem. One that has gone meanwhile is left out."""
    results = session.batch([(method, {"nqn": nqn}) for nqn in nqns]) if nqns else []
    answers = zip(nqns, results, strict=True)
    return {nqn: result for nqn, result in answers if not isinstance(result, RpcError)}


def print_requests(queries: Sequence[Query]) -> None:
    print_request([{"method": method, "params": params} for method, params in _calls(queries)])
