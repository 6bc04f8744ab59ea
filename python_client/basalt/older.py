"""Lets the client read a daemon that is older than itself, as one is until it has been upgraded."""

import copy
from typing import Any

from .errors import RpcError

METHOD_NOT_FOUND = -32601
# The queries of the parts that a daemon may lack, and their answers where the part is unused.
UNUSED: dict[str, Any] = {
    "bdev_lvol_get_lvols": [],
    "bdev_lvol_get_lvstores": [],
    "bdev_lvol_get_status": {"operations": [], "faults": []},
    "iscsi_get_auth_groups": [],
    "iscsi_get_connections": [],
    "iscsi_get_initiator_groups": [],
    "iscsi_get_options": {},
    "iscsi_get_portal_groups": [],
    "iscsi_get_stats": {},
    "iscsi_get_target_nodes": [],
    "keyring_get_keys": [],
    "vhost_get_controllers": [],
}


def is_lacking(outcome: object) -> bool:
    return (
        isinstance(outcome, RpcError)
        and outcome.code == METHOD_NOT_FOUND
        and outcome.method in UNUSED
    )


def stand_in(error: RpcError) -> Any:
    """The answer to a query of a part that the daemon lacks. Any other error is raised."""
    if not is_lacking(error):
        raise error
    return copy.deepcopy(UNUSED[error.method])
