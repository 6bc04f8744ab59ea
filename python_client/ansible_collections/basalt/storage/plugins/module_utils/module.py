"""A module that talks to the daemon, and keeps secrets out of what it logs and returns."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ansible.module_utils import basic  # type: ignore[import-not-found]

from .secrets import secrets_in

# As "str", the serial number 0123 would arrive as "83", which is what YAML takes it for. Left as
# it is, a number is refused with a request for quotes.
TEXT = {"type": "raw"}
STATE = {"choices": ["present", "absent"], "default": "present"}
SWITCH = {"type": "bool", "default": False}
CHAP = {
    "disable_chap": {"type": "bool"},
    "require_chap": {"type": "bool"},
    "mutual_chap": {"type": "bool"},
    "chap_group": {"type": "int"},
}
CONNECTION = {
    "socket": {"type": "str"},
    "user": {"type": "str"},
    "password": {"type": "str", "no_log": True},
    "credentials_file": {"type": "path"},
    "ca_file": {"type": "path"},
    "timeout": {"type": "float", "default": 60},
}


class Module(basic.AnsibleModule):  # type: ignore[misc]
    def __init__(self, options: dict[str, Any], **rules: Any) -> None:
        super().__init__({**CONNECTION, **options}, supports_check_mode=True, **rules)

    def _load_params(self) -> None:
        """The only moment after the options are read and before they are logged."""
        super()._load_params()
        self.no_log_values.update(secrets_in(self.params))

    @contextlib.contextmanager
    def daemon(self) -> Iterator[Any]:
        """Connects. Any error of the client's fails the task."""
        try:
            from basalt import BasaltError, Client
        except ImportError:
            self.fail_json(basic.missing_required_lib("basalt-client"))
        options = {name: self.params[name] for name in CONNECTION}
        if options["timeout"] <= 0:
            self.fail_json("timeout must be above 0")
        try:
            with Client(options.pop("socket"), **options) as client:
                yield client
        except BasaltError as error:
            self.fail_json(str(error))
        except ModuleNotFoundError as error:
            self.fail_json(basic.missing_required_lib(error.name))
