"""The module basalt.storage.authentication."""

from ..module_utils.converging import Declaration, Options, converge, given
from ..module_utils.module import SWITCH, Module

DOCUMENTATION = r"""
module: authentication
short_description: Limit what DH-HMAC-CHAP may use in the Basalt daemon
description:
  - An option that is left out, or an empty list, stays as it is. The order has no meaning.
extends_documentation_fragment: basalt.storage.connection
options:
  side:
    description:
      - C(target) is for the hosts that connect to the daemon.
      - C(initiator) is for the controllers that it attaches. A change attaches each again.
    choices: [target, initiator]
    default: target
  dhchap_digests:
    description: Any of C(sha256), C(sha384) and C(sha512). At first, all.
    type: list
    elements: raw
  dhchap_dhgroups:
    description:
      - Any of C("null"), C(ffdhe2048), C(ffdhe3072), C(ffdhe4096), C(ffdhe6144) and C(ffdhe8192).
        At first, all.
    type: list
    elements: raw
  max_unadmitted:
    description: For C(target), the most connections that have yet to connect and authenticate.
    type: int
  force:
    description: Go ahead even if hosts are cut off while controllers are attached again.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Insist on a key exchange
  basalt.storage.authentication:
    dhchap_dhgroups: [ffdhe3072, ffdhe4096]
"""

RETURN = r"""
changes:
  description: Each change, as C(rpc.py apply) prints it.
  returned: success
  type: list
  elements: str
notes:
  description: What was kept or skipped, and what the daemon is missing.
  returned: success
  type: list
  elements: str
"""

METHODS = {"target": "nvmf_set_config", "initiator": "bdev_nvme_set_options"}
PARAMETERS = {
    "dhchap_digests": {"type": "list", "elements": "raw"},
    "dhchap_dhgroups": {"type": "list", "elements": "raw"},
    "max_unadmitted": {"type": "int"},
}
OPTIONS = {"side": {"choices": list(METHODS), "default": "target"}, **PARAMETERS, "force": SWITCH}


def declare(options: Options, actual: object) -> Declaration:
    return Declaration([("", METHODS[options["side"]], given(options, *PARAMETERS))], {})


if __name__ == "__main__":
    converge(Module(OPTIONS), declare)
