"""Calls name keys, and files hold them. A key's own text must reach no message."""

import re
from collections.abc import Mapping
from typing import Any

# The parameters that name a key, and the kind of key that each takes.
ROLES = {"psk": "tls", "dhchap_key": "dhchap", "dhchap_ctrlr_key": "dhchap"}
KIND_NAMES = {"tls": "a TLS key", "dhchap": "a DH-HMAC-CHAP key"}
SECRET = re.compile(r"(DHHC|NVMeTLSkey)-1:[\w:+/=]+")
CEPH_KEY = re.compile(r"AQ[A-Za-z0-9+/]{36}==")
# A CHAP secret has no form of its own, so it is known by its parameter's name: in JSON, and as the
# command line lists it, where the help writes "secret:TEXT".
CHAP_SECRETS = ("secret", "msecret")
CHAP_SECRET_IN_JSON = re.compile(r'("m?secret": )("(?:[^"\\]|\\.)*"|[^\s,}]+)')
CHAP_SECRET_IN_LIST = re.compile(r"""(?<![^\s'",])(m?secret:)(?!TEXT")\S+""")


def hide_secrets(text: str) -> str:
    text = CHAP_SECRET_IN_LIST.sub(r"\1***", CHAP_SECRET_IN_JSON.sub(r'\1"***"', text))
    return CEPH_KEY.sub("***", SECRET.sub(r"\1-1:***", text))


def bare(name: str) -> str:
    """SPDK lets a key's name begin with that of its keyring, which is empty, and a colon."""
    return name.lstrip(":")


def named_by(params: Mapping[str, Any]) -> dict[str, str]:
    """The names of the keys of a host or a path, by their parameters."""
    return {role: params[role] for role in ROLES if params.get(role)}
