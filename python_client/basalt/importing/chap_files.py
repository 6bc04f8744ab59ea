"""Moves the CHAP secrets that SPDK saves in the clear to files, which the configuration names."""

import itertools
import posixpath
import re

from ..declared.calls import Values, checked_values
from ..declared.kinds import chap
from ..keys import CHAP_SECRETS
from .draft import Draft


def move_out(draft: Draft, tag: object, user: Values, folder: str) -> None:
    """Changes the user's values. Raises ConfigError if the daemon would refuse them."""
    chap.USER.tidy(checked := checked_values(chap.USER.method, user | {"tag": tag}))
    stem = (
        f"chap-{checked['tag']}-" + re.sub(r"[^\w.-]", "_", checked["user"], flags=re.ASCII)[:200]
    )
    stems = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    stem = next(
        s for s in stems if all(f"{s}.{name}" not in draft.secrets for name in CHAP_SECRETS)
    )
    for name in CHAP_SECRETS:
        if user.pop(name, None):
            draft.secrets[f"{stem}.{name}"] = checked[name]
            user[f"{name}_file"] = posixpath.join(folder, f"{stem}.{name}")
