"""rpc.py finds its libraries in a built checkout, and names one that it cannot find."""

import subprocess
import sys

import pytest

from basalt.cli.options import OWN_COMMANDS
from support.daemon import RPC_PY

# With -S there is no library but the standard one, as on a machine where none was installed.
BARE_PYTHON = [sys.executable, "-S", "-E"]


def run_bare(*words, **options):
    return subprocess.run([*BARE_PYTHON, *words], capture_output=True, text=True, **options)


def test_every_command_finds_its_libraries(http, tmp_path):
    (config := tmp_path / "config.yaml").write_text("subsystems: []\n")
    lines = [f"{name} -h" for name in OWN_COMMANDS]
    lines += [f"-s {http.url_with_password} {words}" for words in ("status", f"apply {config}")]
    (link := tmp_path / "basalt").symlink_to(RPC_PY)
    done = run_bare(link, input="\n".join(lines), cwd="/")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("usage: ") == len(OWN_COMMANDS) and "no state is kept" in done.stdout


@pytest.mark.parametrize(
    ("words", "library"),
    [("top", "rich"), ("gateway", "cheroot"), ("-s {url} status", "requests")],
)
def test_a_missing_library_is_named_in_one_line(http, words, library):
    program = "import sys; from basalt.cli.main import main; sys.exit(main())"
    done = run_bare("-c", program, *words.format(url=http.url).split(), cwd=RPC_PY.parent)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"needs the Python module {library}; run pip install" in done.stderr
    assert f"apt install python3-{library}," in done.stderr
