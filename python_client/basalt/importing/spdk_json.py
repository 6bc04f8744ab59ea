"""Takes over what SPDK's save_config prints, which differs from Basalt's only in how it has TLS."""

import json
from typing import Any

from ..declared import spdk_ports
from ..declared.entries import entries_of
from ..declared.errors import ConfigError
from ..keys import SECRET
from .draft import Draft


def is_saved_config(document: object) -> bool:
    sections = document.get("subsystems") if isinstance(document, dict) else None
    return isinstance(sections, list) and any(
        isinstance(section, dict) and "subsystem" in section for section in sections
    )


def convert(name: str, document: Any) -> Draft:
    entries = entries_of(name, document)
    if SECRET.search(json.dumps(document)):
        raise ConfigError(
            f"{name} holds a key itself; write it to a file, declare that with "
            "keyring_file_add_key, and give the key's name"
        )
    draft = Draft(document)
    for entry, listener in spdk_ports.unmarked_listeners(entries):
        assert entry.params
        entry.params["secure_channel"] = True
        draft.note(
            entry.where,
            f"{listener} gets secure_channel, since another on its port has it, and SPDK has TLS "
            "for a whole port",
        )
    for where, method, params in entries:
        if method == "keyring_file_add_key" and params:
            draft.note(
                where,
                f"{params.get('path')} must belong to the daemon's user, and is read once, when "
                "the key is added",
            )
    return draft
