# Generated from rpc/schema by generate.py. Do not edit.
from typing import Literal, NotRequired, TypedDict

KeyKind = Literal["dhchap", "tls"]


class Key(TypedDict):
    name: str
    module: str
    # It is gone, and listed because something still names it.
    removed: bool
    probed: bool
    # Its users, and one more unless it is removed.
    refcnt: int
    path: NotRequired[str]
    # SPDK lacks this.
    kind: NotRequired[KeyKind]
