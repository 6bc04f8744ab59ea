"""Takes over what SPDK's save_config prints, which differs from Basalt's in TLS and in secrets."""

import json
import posixpath
from typing import Any

from ..declared import spdk_ports
from ..declared.entries import Entry, entries_of
from ..declared.errors import ConfigError, located
from ..declared.kinds import ceph, chap, controllers, iscsi, vhost
from ..declared.kinds.options import NVME, SOCKETS
from ..declared.signatures import METHODS
from ..keys import SECRET
from . import chap_files, spdk_ini_vhost
from .draft import Draft
from .spdk_ini_iscsi import NEW_IDENTIFIERS


def is_saved_config(document: object) -> bool:
    sections = document.get("subsystems") if isinstance(document, dict) else None
    return isinstance(sections, list) and any(
        isinstance(section, dict) and "subsystem" in section for section in sections
    )


def convert(name: str, document: Any, key_folder: str) -> Draft:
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
                f"{params.get('path')} must belong to the daemon's user, in a folder that this "
                "user can enter, and is read once, when the key is added",
            )
    _note_costly_defaults(draft, entries)
    for entry in entries:
        with located(entry.where):
            _convert_iscsi(draft, entry, key_folder)
            _move_ceph_key(draft, entry, key_folder)
    if any(entry.method == iscsi.TARGET.method for entry in entries):
        draft.note(name, NEW_IDENTIFIERS)
        if any(entry.method == chap.GROUP.method for entry in entries):
            draft.note(
                name,
                "SPDK does not save iscsi_portal_group_set_auth; if a portal group had that, "
                "give it discovery_auth",
            )
    if any(entry.method in (vhost.BLOCK.method, vhost.SCSI.method) for entry in entries):
        draft.note(name, spdk_ini_vhost.ADVICE)
    return draft


def _note_costly_defaults(draft: Draft, entries: list[Entry]) -> None:
    """SPDK saves its defaults as if they were chosen, and there is no telling the two apart."""
    attaches = any(entry.method == controllers.PATH.method for entry in entries)
    for where, method, params in entries:
        given = params or {}
        is_posix = method == SOCKETS.method and given.get("impl_name") == "posix"
        if is_posix and given.get("recv_buf_size"):
            draft.note(
                where,
                "recv_buf_size can slow long writes, since the kernel caps it at net.core.rmem_max "
                "and no longer widens the window; unless you chose its values, take this call out "
                "before you apply the file",
            )
        if attaches and method == NVME.method and given.get("timeout_us") == 0:
            draft.note(
                where,
                "timeouts are off, so a command that a controller loses waits for ever; for "
                "Basalt's, take out timeout_us, timeout_admin_us and action_on_timeout before you "
                "apply the file",
            )


def _move_ceph_key(draft: Draft, entry: Entry, key_folder: str) -> None:
    if entry.method not in (ceph.CLUSTER.method, ceph.IMAGE.method):
        return
    options = ceph.options_of(entry.params or {})
    if not isinstance(options, dict) or not isinstance(options.get("key", ""), str):
        raise ConfigError("Ceph's options must be an object of strings")
    if key := options.pop("key", None):
        # Those that have the same key share its file.
        files = {secret: name for name, secret in draft.secrets.items() if name.startswith("ceph-")}
        name = files.get(key, f"ceph-{len(files) + 1}.key")
        draft.secrets[name] = key
        options["keyfile"] = posixpath.join(key_folder, name)


def _convert_iscsi(draft: Draft, entry: Entry, key_folder: str) -> None:
    where, method, params = entry
    if not params:
        return
    if method == iscsi.OPTIONS.method:
        for name, parameter in METHODS[method].items():
            if parameter.must_be_off and params.get(name):
                del params[name]
                draft.leave_out(where, name, parameter.must_be_off)
    elif method in (chap.GROUP.method, chap.USER.method):
        secrets = params.get("secrets") or [] if method == chap.GROUP.method else [params]
        if not isinstance(secrets, list) or not all(isinstance(each, dict) for each in secrets):
            raise ConfigError("params.secrets must be a list of objects")
        for secret in secrets:
            chap_files.move_out(draft, params.get("tag"), secret, key_folder)
