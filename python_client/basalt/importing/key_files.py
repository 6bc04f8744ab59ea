"""Writes the secrets of an imported configuration, each to a file of its own."""

import contextlib
import os
from collections.abc import Mapping

from ..declared.errors import ConfigError

USUAL_FOLDER = "/etc/basalt/keys"


def write(folder: str, secrets: Mapping[str, str]) -> None:
    """By name. Root gives them to the folder's owner. A file that is there is never changed."""
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        with contextlib.ExitStack() as stack:
            home = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, home)
            for name, secret in secrets.items():
                if not _write(home, name, secret.encode()):
                    raise ConfigError(
                        f"{folder}/{name} exists, and does not hold this key; "
                        "remove it, or give another --key-dir"
                    )
    except OSError as error:
        raise ConfigError(f"cannot write the keys to {folder}: {error.strerror}") from None


def _write(home: int, name: str, secret: bytes) -> bool:
    try:
        made = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=home)
    except FileExistsError:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(name, flags, dir_fd=home), "rb") as former:
            return (former.read(4096) or b"").strip() == secret
    try:
        with open(made, "wb") as file:
            if os.geteuid() == 0:
                owner = os.fstat(home)
                os.fchown(made, owner.st_uid, owner.st_gid)
            file.write(secret + b"\n")
            file.flush()
            os.fsync(made)
    except OSError:
        os.unlink(name, dir_fd=home)
        raise
    return True
