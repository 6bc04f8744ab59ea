"""Keys, and what hosts and paths have in common as their users."""

import posixpath
from collections.abc import Iterable, Mapping

from ...keys import ROLES, bare, named_by
from ..calls import Call, Values
from ..errors import ConfigError
from ..setting import Kind, Setting

NAME_BYTES = 511
DHCHAP = ("dhchap_key", "dhchap_ctrlr_key")


class Key(Kind):
    def tidy(self, values: Values) -> None:
        values["name"] = _name("name", values["name"])
        if not values["path"].startswith("/"):
            raise ConfigError("the key file's path is relative; give it from /")

    def same(self, name: str, wanted: object, actual: object) -> bool:
        return same_path(wanted, actual) if name == "path" else wanted == actual

    def update(self, old: Values, new: Values, changed: set[str]) -> list[Call] | None:
        """Its users keep their connections, and admit no new one between the two calls."""
        return [*self.remove(old), *self.create(new)]


class KeyUser(Kind):
    """It follows its keys and does not need them: it outlasts one, and takes its successor."""

    def tidy(self, values: Values) -> None:
        super().tidy(values)
        tidy_names(values)

    def defaults(self, values: Values) -> Values:
        return super().defaults(values) | dict.fromkeys(ROLES)

    def follows(self, values: Values) -> Iterable[str]:
        return used_by(values)

    def objection(self, values: Values, world: Mapping[str, Setting]) -> str | None:
        if values.get("dhchap_ctrlr_key") and not values.get("dhchap_key"):
            return 'its dhchap_ctrlr_key needs a dhchap_key; give one, or give "" for both'
        return None


def same_path(one: object, other: object) -> bool:
    if not (one and other):
        return one == other
    return posixpath.normpath(str(one)) == posixpath.normpath(str(other))


def tidy_names(values: Values) -> None:
    for role, name in named_by(values).items():
        values[role] = _name(role, name)


def _name(parameter: str, text: str) -> str:
    if not bare(text) or len(text.encode()) > NAME_BYTES:
        raise ConfigError(f"{parameter} must have 1 to {NAME_BYTES} bytes, besides a first colon")
    return bare(text)


def phrase(name: str) -> str:
    return KEY.key({"name": name})


def used_by(values: Values) -> list[str]:
    return [phrase(name) for name in named_by(values).values()]


def set_keys(values: Values, given: Values) -> None:
    """A DH-HMAC-CHAP key that the call leaves out is cleared, unless it gives a psk alone."""
    cleared = () if given.keys() & set(ROLES) == {"psk"} else DHCHAP
    values.update(dict.fromkeys(cleared), **{role: given[role] for role in ROLES if role in given})
    tidy_names(values)


KEY = Key("keyring_file_add_key", "key {name}", "keyring_file_remove_key")
