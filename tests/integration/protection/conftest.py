import pytest


@pytest.fixture
def add_key(tmp_path):
    """Puts a key in a daemon's keyring, and gives its name."""
    return lambda holder, name, key: key.add(holder.rpc, tmp_path, name)
