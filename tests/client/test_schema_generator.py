"""The generator: its committed output, and its messages about mistakes in a schema."""

import re
import shutil
import subprocess
import sys

import pytest
from client_support import METHODS, REPOSITORY

from generator import outputs
from generator.load import load
from generator.model import SchemaError


def generate(root, option):
    command = [sys.executable, root / "rpc/schema/generate.py", option]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def checkout(tmp_path):
    for part in ("rpc/schema", "python_client/basalt"):
        shutil.copytree(REPOSITORY / part, tmp_path / part)
    shutil.copy(REPOSITORY / "python_client/rpc.py", tmp_path / "python_client")
    return tmp_path


def test_committed_files_are_fresh():
    done = generate(REPOSITORY, "--check")
    assert (done.returncode, done.stderr) == (0, "")


def test_reference_has_every_parameter_and_no_broken_link():
    page = (REPOSITORY / "docs/rpc.md").read_text()
    entries = dict(re.findall(r"^### (\w+)\n(.*?)(?=^#)", page, re.MULTILINE | re.DOTALL))
    for method in METHODS.values():
        for field in method.params.fields:
            assert re.search(rf"`{field.name}[`.]", entries[method.name])
    anchors = {*entries, *re.findall(r'<a id="(.*?)"', page)}
    assert set(re.findall(r"\]\(#(.*?)\)", page)) - anchors == set()


NEW_FILE = """
title = "Extra"
[method.extra]
help = "Take 100% of the odd cases."
result = "[extra]"
[method.extra.params]
from = { type = "[u32]?", help = "A Python keyword, at 100%." }
peers = { type = "[address]?", help = "Objects from another file." }
"""
USE_IT = """
import basalt, basalt.types
assert set(basalt.types.Extra.__annotations__) == {"from", "peers"}
basalt.Client().extra(from_=[1, 2], peers=[])
"""


def test_new_schema_file_reaches_client_and_command_line_and_leaves_again(checkout, mock):
    source = checkout / "rpc/schema/extra.toml"
    source.write_text(NEW_FILE)
    stale = generate(checkout, "--check")
    assert stale.returncode == 1 and "methods/extra.py is stale" in stale.stderr
    assert generate(checkout, "--committed").returncode == 0
    assert generate(checkout, "--check").returncode == 0
    for words in (
        ["-c", USE_IT],
        ["rpc.py", "extra", "--from", "1,2", "--peers", "[]"],
        ["rpc.py", "extra", "-h"],
    ):
        subprocess.run([sys.executable, *words], cwd=checkout / "python_client", check=True)
    assert mock.calls == [("extra", {"from": [1, 2], "peers": []})] * 2

    source.unlink()
    assert "tables/extra.json is stale" in generate(checkout, "--check").stderr
    generate(checkout, "--committed")
    assert not list(checkout.glob("python_client/**/extra.*[yn]"))


def param(keys, name="a"):
    return f'params.{name} = {{ help = "H.", {keys} }}\n'


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("result = ", "x.toml: Invalid value (at line 4"),
        ('reslut = "u8"', 'method.m has the unknown key "reslut" (did you mean "result"?)'),
        ('result = "strng"', 'm.result: there is no type "strng" (did you mean "string"?)'),
        ('aliases = ["m"]', '"m" is declared twice'),
        ('params.a = "u8"', 'the parameter "a" lacks "help"'),
        ('result = "t"\n[type.t]\nnext = "t"', 'the type "t" contains itself'),
        ('[type.t]\na = "u8"', "type.t is used by no method"),
        (param('like = "nqn"'), 'there is no shared "nqn"'),
        (param('type = "u8", default = 256'), "a.default must be an integer from 0 to 255"),
        (param('type = "u8?", range = [9, 1]'), "a.range is empty"),
        (param('type = "u8", default = 1, unused = true'), "both default and unused"),
        (param('type = "json?"'), "only a result may have the type json"),
        (param('type = "u8"'), 'm.example lacks "a"'),
        (param('type = "u8"') + 'example.a = "1"', "example.a must be an integer"),
        (param('type = "u8?"', "name") + 'positional = "nmae"', 'did you mean "name"?'),
        (param('type = "bool?"') + 'positional = "a"', '"a" is a bool, so it must be a flag'),
        (
            param('type = "u8?"') + param('type = "u8"', "b") + 'positional = "a b"\nexample.b = 1',
            '"b" is required, so put it before the optional ones',
        ),
        (param('type = "u8?", cli = "x"'), 'a.cli: "x" is not a flag'),
        (param('type = "u8?", cli = "-h"'), "help and a both take -h"),
        (
            param('type = "u8?", cli = "-x"') + param('type = "u8?", cli = "-x"', "b"),
            "a and b both take -x",
        ),
        (param('type = "u8?", cli = "/ -x"'), "only a bool may have flags after a slash"),
        (param('type = "bool", default = true'), 'nothing turns it off; add "/ --no-a"'),
        (param('type = "u8?", cli_form = "total"'), 'did you mean "total_size"?'),
        (param('type = "u8?", cli_form = "total_size"'), "needs an integer beside a block_size"),
    ],
)
def test_mistake_is_located_and_explained(tmp_path, body, message):
    (tmp_path / "x.toml").write_text(f'title = "T"\n[method.m]\nhelp = "H."\n{body}\n')
    with pytest.raises(SchemaError, match=re.escape(message)):
        outputs.committed_files(load(tmp_path))


def test_mistake_fails_the_generator_without_a_traceback(checkout):
    (checkout / "rpc/schema/extra.toml").write_text("[method.extra]")
    done = generate(checkout, "--committed")
    assert (done.returncode, done.stderr) == (1, 'extra.toml lacks "title"\n')
