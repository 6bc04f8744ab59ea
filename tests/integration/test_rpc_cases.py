"""Replays tests/rpc_cases: calls whose outcome SPDK's clients rely on.

A file maps the names of scenarios to their steps, and each scenario gets a new daemon.
  {"method", "params", "expect"}  a check; "wait": true retries it for a while
  {"method", "params"}            set-up, which must succeed
  {"file": NAME, "mib": N}        creates or resizes the sparse file ${DIR}/NAME
"expect" is {"error": CODE}, {"error": "<any>"} (any but "method not found"), or a pattern for the
result (see support/patterns.py). ${PORT} and ${PORT2} are free ports, and ${x} is a saved value.
"""

import json
import time

import pytest

from basalt import RpcError
from support.builds import ROOT
from support.daemon import PATIENCE_SECONDS
from support.patterns import mismatch
from support.ports import free_port

pytestmark = pytest.mark.both_builds

METHOD_NOT_FOUND = -32601
SCENARIOS = [
    pytest.param(steps, id=f"{path.stem}: {title}")
    for path in sorted((ROOT / "tests" / "rpc_cases").glob("*.json"))
    for title, steps in json.loads(path.read_text()).items()
]


def expand(step, variables):
    """A string that is only "${x}" takes the saved value's type."""
    text = json.dumps(step)
    for name, value in variables.items():
        text = text.replace(f'"${{{name}}}"', json.dumps(value))
        text = text.replace(f"${{{name}}}", json.dumps(str(value))[1:-1])
    return json.loads(text)


def problem_with(rpc, step, variables):
    expected = step.get("expect")
    code = expected.get("error") if isinstance(expected, dict) else None
    try:
        result = rpc.call(step["method"], step.get("params"))
    except RpcError as error:
        foreseen = error.code != METHOD_NOT_FOUND if code == "<any>" else error.code == code
        return "" if foreseen else f"want {expected}, got {error}"
    if code is not None:
        return f"want error {code}, got {result}"
    return mismatch(expected, result, variables) if "expect" in step else ""


@pytest.mark.parametrize("steps", SCENARIOS)
def test_scenario(daemon, tmp_path, steps):
    variables = {"DIR": str(tmp_path), "PORT": str(free_port()), "PORT2": str(free_port())}
    for number, template in enumerate(steps, 1):
        step = expand(template, variables)
        if "file" in step:
            with (tmp_path / step["file"]).open("ab") as file:
                file.truncate(step["mib"] << 20)
            continue
        deadline = time.monotonic() + (PATIENCE_SECONDS if step.get("wait") else 0)
        problem = problem_with(daemon.rpc, step, variables)
        while problem and time.monotonic() < deadline:
            time.sleep(0.05)
            problem = problem_with(daemon.rpc, step, variables)
        assert not problem, f"step {number}, {step['method']}: {problem}"


@pytest.mark.parametrize(
    ("pattern", "value"),
    [
        ({"a": 1}, {"a": 2}),
        ({"a": 1}, {"a": True}),
        ({"a": "<str>"}, {}),
        ({"a": "<absent>"}, {"a": 0}),
        ("<uuid>", "3f2b8c1e"),
        ([1], [1, 2]),
        ([1, 1, "..."], [1, 2]),
    ],
)
def test_a_pattern_rejects_what_departs_from_it(pattern, value):
    assert mismatch(pattern, value, {})
