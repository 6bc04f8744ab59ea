"""Calls that must fail."""

import pytest

from basalt import RpcError


def refusal(function, *arguments, **params):
    with pytest.raises(RpcError) as caught:
        function(*arguments, **params)
    return caught.value
