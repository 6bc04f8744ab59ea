import pytest

from support.fixtures import closed_afterwards
from support.vhost import BlockGuest


@pytest.fixture
def attach(rpc):
    """Makes guests, which hang up before their controllers are deleted."""
    yield from closed_afterwards(lambda path, kind=BlockGuest, **options: kind(path, **options))
