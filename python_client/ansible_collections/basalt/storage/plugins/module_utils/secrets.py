"""Finds the secrets that no_log cannot mark, since they are only a part of an option."""

from __future__ import annotations

import re
from collections.abc import Iterator

KEY_OPTION = r"psk|dhchap_\w*key"
# Such an option holds a key's name, which results must show. This is a key put there by mistake.
BARE_KEY = r"(?:[A-Za-z0-9+/]{43,}={0,2}|[0-9A-Fa-f]{32,})(?![\w.-])"
URL_PASSWORD = re.compile(r"^(?:\w+://)?[^/:\s]*:(?!//)(.+)@")
CHAP_OPTIONS = ("secret", "msecret", "secrets")
# In a list of secrets, any other name may be a misspelling of one that is secret.
OPEN_MEMBERS = ("user", "muser", "secret_file", "msecret_file")
# A CHAP secret has no form of its own, and YAML many ways to write one, so all such text is masked.
CHAP_IN_TEXT = re.compile(r"""\bm?secret["']?\s*[:=]""")
SECRETS_IN_TEXT = [
    re.compile(rf"""\b(?:{KEY_OPTION})["']?\s*[:=]\s*["']?({BARE_KEY})"""),
    re.compile(r"((?:DHHC|NVMeTLSkey)-1:[\w:+/=]+)"),
]


def secrets_in(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for name, member in value.items():
            if re.fullmatch(KEY_OPTION, name) and re.match(BARE_KEY, str(member)):
                yield str(member)
            elif name in CHAP_OPTIONS:
                yield from _spellings(member)
            elif name == "socket":
                yield from URL_PASSWORD.findall(str(member))
            yield from secrets_in([name, member])
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in(item)
    elif isinstance(value, str):
        for pattern in SECRETS_IN_TEXT:
            yield from pattern.findall(value)
        if CHAP_IN_TEXT.search(value):
            yield from _spellings(value)


def _spellings(secret: object) -> Iterator[str]:
    """The journal gets a list or a mapping as Python writes it, with escapes."""
    if isinstance(secret, dict):
        yield from _spellings([each for name, each in secret.items() if name not in OPEN_MEMBERS])
    elif isinstance(secret, list):
        for item in secret:
            yield from _spellings(item)
    elif secret is not None and (text := str(secret)):
        yield from (text, repr(text)[1:-1])
