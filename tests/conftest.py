"""Fixtures for every test that needs a daemon."""

import os
import resource
from contextlib import ExitStack, closing

import pytest

from support.builds import ROOT, parse_builds
from support.daemon import Daemon
from support.load import LoadGenerator, compile_load_generator

LAB, INTEGRATION = ROOT / "tests" / "lab", ROOT / "tests" / "integration"
CEPH = INTEGRATION / "rbd_images"
# What these test is Python, so one build of the daemon is enough.
OF_THE_CLIENT = INTEGRATION / "declaring", INTEGRATION / "operating"


def pytest_addoption(parser):
    parser.addoption(
        "--builds",
        default=os.environ.get("BASALT_BUILDS"),
        metavar="NAME[=FOLDER],...",
        help="the builds to test: release (in build/), sanitize (in build/sanitize/), "
        "threads (in build/threads/); "
        "default: $BASALT_BUILDS, else sanitize, and release for what is marked both_builds",
    )


def pytest_configure(config):
    # A login shell allows 1,024, and some tests hold more connections than that.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    try:
        config.builds = parse_builds(config.getoption("builds") or "release,sanitize")
    except ValueError as error:
        raise pytest.UsageError(f"--builds: {error}") from None


def pytest_generate_tests(metafunc):
    if "build" in metafunc.fixturenames:
        builds = metafunc.config.builds
        wants_both = metafunc.definition.get_closest_marker("both_builds")
        if metafunc.definition.path.parent in OF_THE_CLIENT:
            builds = builds[:1]
        elif not (wants_both or metafunc.config.getoption("builds")):
            builds = [build for build in builds if build.sanitized]
        metafunc.parametrize("build", builds, ids=lambda b: b.name, indirect=True, scope="module")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """One worker takes a whole file, to share its daemons, or a folder that has a guest or Ceph.

    So at most two guests are busy at once. Their tests take longest, and start first.
    """
    for item in items:
        folder = item.path.parent
        group = folder if folder.is_relative_to(LAB) or folder == CEPH else item.path
        item.add_marker(pytest.mark.xdist_group(str(group)))
    items.sort(key=lambda item: not item.path.is_relative_to(LAB))


@pytest.fixture(scope="module")
def build(request):
    """Each chosen build in turn."""
    if not request.param.program.exists():
        pytest.fail(f"{request.param.program} is missing; ./dev test builds it", pytrace=False)
    return request.param


@pytest.fixture
def start_daemon(build):
    """Starts daemons, with Daemon's arguments. Each must stop cleanly unless the test kills it."""
    with ExitStack() as stack:

        def start(*flags, **options):
            daemon = stack.enter_context(closing(Daemon(build, *flags, **options)))
            # Pytest shows this only beside a failure.
            stack.callback(lambda: print(daemon.log()))
            return daemon

        yield start


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def nvme_load(build):
    with closing(LoadGenerator(compile_load_generator(build.folder))) as generator:
        yield generator
