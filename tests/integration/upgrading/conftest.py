import pytest


@pytest.fixture
def target(daemon, serve):
    """On a daemon of its own."""
    return serve(daemon)


@pytest.fixture(params=["stateless", "keeper"])
def either_daemon(request, start_daemon, tmp_path):
    return start_daemon(*["--state-dir", tmp_path / "state"] * (request.param == "keeper"))
