"""Each way to install Basalt, used from outside the checkout. tests/lab has dpkg and systemd."""

import json
import re
import shutil
import subprocess
import tarfile
import zipfile

import pytest

from basalt.cli import table
from basalt.cli.main import OPTIONAL_LIBRARIES
from basalt.cli.options import OWN_COMMANDS
from support.builds import OWN_MANIFEST, ROOT
from support.daemon import Daemon
from support.packages import package, release_build

CLIENT = ROOT / "python_client"
DEBIAN_PYTHON = "/usr/bin/python3"
UNITS = ["basalt-gateway.service", "basalt-setup.service", "basalt.service"]
DISK = {"name": "Disk", "num_blocks": 2048, "block_size": 512}
METHODS = [command["name"] for chapter in table.chapters() for command in chapter["commands"]]


def run(*command, **environment):
    """Where neither the checkout nor the tests' own Python can be found."""
    done = subprocess.run(
        list(map(str, command)),
        cwd="/",
        env={"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8", **environment},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def release(pytestconfig):
    return release_build(pytestconfig)


@pytest.fixture(scope="module")
def deb(release):
    return package(release, ".deb")


@pytest.fixture(scope="module")
def unpacked(deb, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    run("dpkg-deb", "--raw-extract", deb, folder)
    return folder


def assert_client_works(programs, daemon, folder):
    """Takes each name of the program, and each of its libraries but the gateway's, to a daemon."""
    entry = json.dumps({"method": "bdev_null_create", "params": DISK})
    config = folder / "config.yaml"
    config.write_text(f"subsystems:\n- subsystem: bdev\n  config:\n  - {entry}\n")
    run(programs / "rpc.py", "-s", daemon.socket, "apply", config)
    (disk,) = json.loads(run(programs / "basalt", "-s", daemon.socket, "bdev_get_bdevs"))
    assert disk["name"] == "Disk"
    assert "Disk" in run(programs / "basalt", "-s", daemon.socket, "iostat")
    run(programs / "basalt", "-s", daemon.socket, "status")


def pip_install(source, folder):
    """Into a new environment that takes its libraries from Debian. Returns its programs' folder."""
    run(DEBIAN_PYTHON, "-m", "venv", "--without-pip", "--system-site-packages", folder)
    offline = ["--no-index", "--no-build-isolation", "--no-cache-dir"]
    run(folder / "bin" / "python", "-m", "pip", "install", *offline, source)
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel_programs(release, tmp_path_factory):
    return pip_install(f"{package(release, '.whl')}[all]", tmp_path_factory.mktemp("wheel"))


def test_the_programs_of_the_deb_work(release, unpacked, tmp_path):
    programs = unpacked / "usr" / "bin"
    with Daemon(release, program=programs / "basaltd") as daemon:
        assert_client_works(programs, daemon, tmp_path)
    assert "Hugepages" in run(programs / "basalt-setup", "status")


def test_the_deb_depends_on_each_library_that_it_uses(deb):
    depends = {each.split()[0] for each in run("dpkg-deb", "--field", deb, "Depends").split(",")}
    assert {f"python3-{name.replace('_', '-')}" for name in OPTIONAL_LIBRARIES} <= depends
    assert {"libibverbs1", "libsystemd0", "liburing2"} <= depends


def test_only_the_options_are_a_conffile(unpacked):
    assert (unpacked / "DEBIAN" / "conffiles").read_text() == "/etc/default/basalt\n"


def test_each_program_has_a_manual_page(unpacked):
    pages = {page.name.rsplit(".", 2)[0]: page for page in unpacked.glob("usr/share/man/*/*")}
    assert set(pages) == {program.name for program in unpacked.glob("usr/bin/*")}
    texts = {name: run("man", "--local-file", page, MANWIDTH="200") for name, page in pages.items()}
    assert "--state-dir" in texts["basaltd"]
    assert "--hugemem MIB" in texts["basalt-setup"]
    for command in *METHODS, *OWN_COMMANDS:
        assert f"rpc.py {command} " in texts["rpc.py"]


@pytest.mark.parametrize(
    ("line", "completed"),
    [
        ("rpc.py bdev_malloc_c", "bdev_malloc_create"),
        ("basalt nvmf_create_subsystem --allow-a", "--allow-any-host"),
        ("basalt -s /run/other.sock doc", "doctor"),
        ("basalt-setup bind --driver uio", "uio_pci_generic"),
        ("basalt gateway --tls-c", "--tls-cert"),
        ("basalt-setup huge", "hugepages"),
        ("basaltd --state", "--state-dir="),
    ],
)
def test_bash_completes(unpacked, line, completed):
    script = """
        source /usr/share/bash-completion/bash_completion
        COMP_WORDS=($COMP_LINE) COMP_POINT=${#COMP_LINE} COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        source "$0/usr/share/bash-completion/completions/$COMP_WORDS"
        [[ $(complete -p $COMP_WORDS) =~ -F\\ ([^ ]+) ]]
        ${BASH_REMATCH[1]} $COMP_WORDS "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    path = f"{unpacked}/usr/bin:/usr/bin:/bin"
    assert run("bash", "-c", script, unpacked, COMP_LINE=line, PATH=path).split() == [completed]


def test_no_package_shows_where_it_was_made(release, deb, tmp_path):
    # Afresh, since the other tests have left byte code in their copy.
    run("dpkg-deb", "--raw-extract", deb, tmp_path)
    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with zipfile.ZipFile(package(release, ".whl")) as wheel:
        files |= {name: wheel.read(name) for name in wheel.namelist()}
    with tarfile.open(package(release, ".tar.gz")) as tar:
        files |= {each.name: tar.extractfile(each).read() for each in tar if each.isfile()}
    places = [f"{ROOT}/daemon", f"{ROOT}/python_client", f"{release.folder}/", "/debian/basalt/"]
    assert not [name for name, data in files.items() if any(p.encode() in data for p in places)]
    assert not [name for name in map(str, files) if "__pycache__" in name]


def test_the_packages_have_the_daemons_version(release):
    version = run(release.program, "--version").split(" v")[1].strip()
    for suffix in ".deb", ".whl", ".tar.gz":
        assert re.search(r"\d+\.\d+\.\d+", package(release, suffix).name)[0] == version


def test_the_wheel_works(release, wheel_programs, tmp_path):
    with Daemon(release) as daemon:
        assert_client_works(wheel_programs, daemon, tmp_path)


def test_pip_installs_from_git(release, tmp_path):
    # A repository of its own, so that what is not yet committed is tested too.
    repository = tmp_path / "repository"
    shutil.copytree(CLIENT, repository / CLIENT.name)
    shutil.copy(ROOT / ".gitignore", repository)
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for command in ["init"], ["add", "."], ["commit", "--message", "Test"]:
        run(*git, *command)
    programs = pip_install(f"git+file://{repository}#subdirectory=python_client", tmp_path / "venv")
    with Daemon(release) as daemon:
        assert_client_works(programs, daemon, tmp_path)


def test_the_collection_works_with_the_wheel(release, wheel_programs, tmp_path):
    home = {"HOME": str(tmp_path)}
    run("ansible-galaxy", "collection", "install", package(release, ".tar.gz"), **home)
    with Daemon(release) as daemon:
        daemon.rpc.call("bdev_null_create", DISK)
        facts = run(
            *("ansible", "localhost", "--module-name", "basalt.storage.facts"),
            *("--args", f"socket={daemon.socket}"),
            *("--extra-vars", f"ansible_python_interpreter={wheel_programs}/python"),
            **home,
        )
    assert '"Disk"' in facts


def test_cmake_installs_a_service_under_any_prefix(release, tmp_path):
    prefix = tmp_path / "prefix"
    install = [
        shutil.which("cmake"),
        "--install",
        release.folder,
        "--prefix",
        prefix,
        *OWN_MANIFEST,
    ]
    run(*install)
    with Daemon(release, program=prefix / "bin" / "basaltd") as daemon:
        assert_client_works(prefix / "bin", daemon, tmp_path)

    assert (prefix / "etc" / "basalt" / "gateway").stat().st_mode & 0o777 == 0o700
    options = prefix / "etc" / "default" / "basalt"
    units = sorted(prefix.glob("lib/systemd/system/*"))
    assert [unit.name for unit in units] == UNITS
    for unit in units:
        assert f"\nEnvironmentFile=-{options}\n" in unit.read_text()
    # It finds a program that is missing. A setting that it does not know is only a warning.
    assert run("sh", "-c", 'systemd-analyze verify --man=no "$@" 2>&1', "sh", *units) == ""

    options.write_text("BASALT_OPTIONS=--no-huge\n")
    run(*install)
    assert options.read_text() == "BASALT_OPTIONS=--no-huge\n"


@pytest.mark.parametrize("prefix", ["/usr", "/usr/local"])
def test_python_finds_the_package_that_cmake_installs(release, tmp_path, prefix):
    install = ["--install", release.folder, "--prefix", prefix, *OWN_MANIFEST]
    run(shutil.which("cmake"), *install, DESTDIR=str(tmp_path))
    as_if_at_the_root = f"""
import site
for folder in site.getsitepackages():
    site.addsitedir({str(tmp_path)!r} + folder)
import basalt
print(basalt.__file__)
"""
    found = run(DEBIAN_PYTHON, "-I", "-S", "-c", as_if_at_the_root)
    assert found.startswith(f"{tmp_path}{prefix}/lib/")
