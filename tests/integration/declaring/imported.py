"""Reads what rpc.py import prints."""

import json
import re


def params_of(outcome, method):
    assert outcome.status == 0, outcome.errors
    sections = json.loads(outcome.output)["subsystems"]
    return [c["params"] for each in sections for c in each["config"] if c["method"] == method]


def left_out(notes):
    return re.findall(r": left out (.+?): ", notes)
