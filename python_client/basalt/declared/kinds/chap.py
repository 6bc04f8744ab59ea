"""Auth groups and their users' secrets, and what a target or a discovery demands of CHAP."""

import re
from collections.abc import Iterable

from ...keys import CHAP_SECRETS
from ..calls import Call, Values
from ..errors import ConfigError
from ..setting import Kind
from .keys import same_path

DEMANDS = {"disable_chap": False, "require_chap": False, "mutual_chap": False, "chap_group": 0}
FILES = ("secret_file", "msecret_file")
TEXT_BYTES = 255
# Where the daemon writes a secret that it is given inline. The file goes with the secret.
DAEMONS_FILE = re.compile(r".*[/.]secrets/chap-\d+-[-0-9a-f]{36}\.(initiator|target)", re.DOTALL)


def tidy_demands(values: Values) -> None:
    """Adds what follows from those given, lest one that stays as it was contradict them."""
    if values.get("require_chap"):
        values.setdefault("disable_chap", False)
    if values.get("disable_chap"):
        values.setdefault("require_chap", False)
    if values.get("require_chap") is False:
        values.setdefault("mutual_chap", False)


def all_demands(given: Values) -> Values:
    """Of a call that resets those which it leaves out."""
    return {name: given.get(name, default) for name, default in DEMANDS.items()}


def conflict(demands: Values) -> str | None:
    if demands.get("disable_chap") and demands.get("require_chap"):
        return "give disable_chap or require_chap, not both"
    if demands.get("mutual_chap") and not demands.get("require_chap"):
        return "mutual_chap needs require_chap too"
    return None


class User(Kind):
    """It is declared whole, since no part of a secret can be read back to keep it."""

    def tidy(self, values: Values) -> None:
        for side in ("", "m"):
            user, secret, file = (
                values.setdefault(side + name, None) for name in ("user", "secret", "secret_file")
            )
            if (user or secret or file) and not (user and bool(secret) != bool(file)):
                raise ConfigError(f"give {side}user with either {side}secret or {side}secret_file")
            if file and not file.startswith("/"):
                raise ConfigError(f"{side}secret_file is relative; give it from /")
        for name in ("user", "muser", *CHAP_SECRETS):
            _check_text(name, values[name] or "")
        if values["secret"] and values["secret"] == values["msecret"]:
            raise ConfigError("secret and msecret are the same; give two different ones")

    def same(self, name: str, wanted: object, actual: object) -> bool:
        if name in FILES:
            # Only the daemon can compare a secret that is given inline.
            return wanted is None or same_path(wanted, actual)
        return wanted == actual

    def needs(self, values: Values) -> Iterable[str]:
        return [GROUP.key(values)]

    def update(self, old: Values, new: Values, changed: set[str]) -> list[Call] | None:
        return [*self.remove(old), *self.create(new)]


def _check_text(name: str, text: str) -> None:
    if len(text.encode()) > TEXT_BYTES or re.search(r"[\x00-\x1f\x7f]", text):
        raise ConfigError(f"{name} must be one line, of at most {TEXT_BYTES} bytes")
    if name in CHAP_SECRETS and text != text.strip(" "):
        raise ConfigError(f"{name} starts or ends with a space; remove that")


def daemons_files(user: Values) -> list[str]:
    return [user[name] for name in FILES if DAEMONS_FILE.fullmatch(user.get(name) or "")]


GROUP = Kind("iscsi_create_auth_group", "auth group {tag}", "iscsi_delete_auth_group")
USER = User(
    "iscsi_auth_group_add_secret",
    "CHAP user {user} of auth group {tag}",
    "iscsi_auth_group_remove_secret",
    incidental=CHAP_SECRETS,
    keeps_place=True,
)
