"""Moves the CHAP secrets that SPDK saves in the clear to files, which the configuration names."""

import posixpath

from ..declared.calls import Values, checked_values
from ..declared.kinds import chap
from ..keys import CHAP_SECRETS
from .draft import Draft, file_stem, free_name


def move_out(draft: Draft, tag: object, user: Values, folder: str) -> None:
    """Changes the user's values. Raises ConfigError if the daemon would refuse them."""
    chap.USER.tidy(checked := checked_values(chap.USER.method, user | {"tag": tag}))
    stem = free_name(
        f"chap-{checked['tag']}-{file_stem(checked['user'])}",
        lambda each: any(f"{each}.{name}" in draft.secrets for name in CHAP_SECRETS),
    )
    for name in CHAP_SECRETS:
        if user.pop(name, None):
            draft.secrets[f"{stem}.{name}"] = checked[name]
            user[f"{name}_file"] = posixpath.join(folder, f"{stem}.{name}")
