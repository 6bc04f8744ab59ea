"""The options that say how iSCSI initiators authenticate."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  disable_chap:
    description: Refuse to use CHAP.
    type: bool
  require_chap:
    description: Admit no one without CHAP.
    type: bool
  mutual_chap:
    description: Admit no one who does not challenge the target in turn. Needs I(require_chap).
    type: bool
  chap_group:
    description: The tag of the M(basalt.storage.iscsi_auth_group) that has the secrets.
    type: int
"""
