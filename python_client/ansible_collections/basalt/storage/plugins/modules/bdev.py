"""The module basalt.storage.bdev."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..module_utils.converging import Call, Declaration, Options, converge, given, text
from ..module_utils.module import STATE, SWITCH, TEXT, Module

if TYPE_CHECKING:
    from basalt.declared import Setting, Snapshot

DOCUMENTATION = r"""
module: bdev
short_description: Manage a block device of the Basalt daemon
description:
  - Creates, changes or deletes a bdev, or an NVMe controller with its bdevs.
  - A bdev that cannot be changed in place is made again, with all that uses it. A RAM disk never
    is, since its data would be lost.
extends_documentation_fragment: basalt.storage.connection
options:
  name:
    description: The bdev's name. With I(type=nvme) the controller's, whose bdevs are C(NAMEn1)...
    type: raw
    required: true
  state:
    description: C(absent) deletes a RAM disk with its data. A file or an SSD keeps its data.
    choices: [present, absent]
    default: present
  type:
    description:
      - One of C(aio), C(uring), C(malloc), C("null"), C(nvme), C(rbd), C(delay) and C(error).
      - Required with I(state=present). C(malloc) is a RAM disk. Put C("null") in quotes.
    type: str
  filename:
    description: For C(aio) and C(uring), the path of a file or a block device.
    type: str
  image:
    description: For C(rbd), the image, as C(POOL/IMAGE).
    type: str
  cluster:
    description:
      - For C(rbd), the Ceph cluster to share with other bdevs, which is registered if need be.
      - It has the parameters of C(bdev_rbd_register_cluster), such as C(name), C(user_id),
        C(config_file) and C(key_file). Left out, the bdev has a connection of its own.
    type: dict
  size:
    description: For C(malloc) and C("null"), the capacity, such as C(64M) or C(10G).
    type: bytes
  block_size:
    description: Bytes in a block. Left out, a file's is detected, and others get 512.
    type: int
  uuid:
    description: Left out, the daemon chooses one.
    type: str
  readonly:
    description: For C(aio) and C(rbd), whether to refuse writes.
    type: bool
  base:
    description: For C(delay) and C(error), the bdev to stack on. An error bdev is named C(EE_BASE).
    type: raw
  paths:
    description:
      - For C(nvme), every path to the controller. Others are detached.
      - Each has the parameters of C(bdev_nvme_attach_controller), such as C(trtype), C(traddr),
        C(trsvcid) and C(subnqn).
    type: list
    elements: dict
  psk:
    description: For C(nvme), the name of the key with which each path uses TLS; C("") for none.
    type: raw
  dhchap_key:
    description:
      - For C(nvme), the name of the key with which the daemon proves itself; C("") for none.
      - It is changed, like I(dhchap_ctrlr_key), without detaching the controller.
    type: raw
  dhchap_ctrlr_key:
    description: For C(nvme), the name of the key with which the target must prove itself in turn.
    type: raw
  options:
    description: Further parameters of the method that creates it, or of each path.
    type: dict
  force:
    description: Go ahead even if connected hosts are cut off, or what uses the bdev goes with it.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Serve a file
  basalt.storage.bdev:
    name: Disk0
    type: aio
    filename: /var/lib/basalt/disk0.img

- name: Attach an SSD, which gives Nvme0n1
  basalt.storage.bdev:
    name: Nvme0
    type: nvme
    paths:
      - {trtype: PCIe, traddr: "0000:17:00.0"}

- name: Serve a Ceph image
  basalt.storage.bdev:
    name: Ceph0
    type: rbd
    image: rbd/disk0
    cluster: {name: ceph, user_id: basalt}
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

KEYS = ("psk", "dhchap_key", "dhchap_ctrlr_key")
OPTIONS = {
    "name": {**TEXT, "required": True},
    "state": STATE,
    # With "choices", Ansible would say that null is not one of ..., null, ...
    "type": {"type": "str"},
    "filename": {"type": "str"},
    "image": {"type": "str"},
    "cluster": {"type": "dict"},
    "size": {"type": "bytes"},
    "block_size": {"type": "int"},
    "uuid": {"type": "str"},
    "readonly": {"type": "bool"},
    "base": TEXT,
    "paths": {"type": "list", "elements": "dict"},
    **dict.fromkeys(KEYS, TEXT),
    "options": {"type": "dict"},
    "force": SWITCH,
}
# The option that each type needs, and that the others refuse.
SOURCES = {
    "aio": "filename",
    "uring": "filename",
    "malloc": "size",
    "null": "size",
    "nvme": "paths",
    "rbd": "image",
    "delay": "base",
    "error": "base",
}
ATTACH = "bdev_nvme_attach_controller"
SECTOR = 512


def declare(options: Options, actual: Snapshot) -> Declaration:
    from basalt.declared import ConfigError

    name = text(options, "name")

    def is_path(setting: Setting) -> bool:
        return setting.kind.method == ATTACH and setting.values["name"] == name

    if options["state"] == "present":
        if problem := misfit(options):
            raise ConfigError(problem)
        return Declaration(calls(options), {"prunes": is_path if options["paths"] else nothing})
    name = actual.names.get(name.lower(), name)
    if name in actual.uuids and f"bdev {name}" not in actual.settings:
        details = actual.bdevs[name]["driver_specific"]
        if "lvol" in details:
            raise ConfigError(f"bdev {name} is a volume; basalt.storage.volume deletes it")
        if part := details.get("gpt") or details.get("split"):
            raise ConfigError(f"bdev {name} is a part of {part['base_bdev']}, and goes with that")
        raise ConfigError(f"bdev {name} comes with a controller; name that, to detach it")
    return Declaration([], {"deletes": lambda each: each.key == f"bdev {name}" or is_path(each)})


def nothing(setting: Setting) -> bool:
    return False


def misfit(options: Options) -> str | None:
    if (type_ := options["type"]) not in SOURCES:
        return f'type must be one of {", ".join(SOURCES)}; write "null", in quotes'
    for source in dict.fromkeys(SOURCES.values()):
        if source == SOURCES[type_] and not options[source]:
            return f"type {type_} needs {source}"
        if source != SOURCES[type_] and options[source] is not None:
            return f"type {type_} takes no {source}"
    if type_ != "nvme" and (keys := given(options, *KEYS)):
        return f"type {type_} takes no {' or '.join(keys)}"
    if type_ != "rbd" and options["cluster"]:
        return f"type {type_} takes no cluster"
    if type_ == "rbd" and options["image"].count("/") != 1:
        return "give image as POOL/IMAGE"
    if type_ == "error" and options["name"] != f"EE_{options['base']}":
        return f"an error bdev is named after its base; give name: EE_{options['base']}"
    if (options["size"] or 0) % (block_size := options["block_size"] or SECTOR):
        return f"size {options['size']} is no whole number of {block_size}-byte blocks"
    return None


def calls(options: Options) -> list[Call]:
    type_ = options["type"]
    params = given(options, "name", "filename", "block_size", "uuid", "readonly", *KEYS)
    params = {**(options["options"] or {}), **params}
    if type_ == "nvme":
        paths = enumerate(options["paths"])
        return [(f"paths[{index}]", ATTACH, params | path) for index, path in paths]
    if type_ == "rbd":
        return image_calls(options, params)
    if options["size"]:
        params["block_size"] = options["block_size"] or SECTOR
        params["num_blocks"] = options["size"] // params["block_size"]
    elif type_ == "delay":
        params["base_bdev_name"] = options["base"]
    elif type_ == "error":
        params["base_name"] = options["base"]
        del params["name"]
    return [("", f"bdev_{type_}_create", params)]


def image_calls(options: Options, params: Options) -> list[Call]:
    pool, image = options["image"].split("/")
    params = {"block_size": SECTOR, **params, "pool_name": pool, "rbd_name": image}
    if "readonly" in params:
        params["read_only"] = params.pop("readonly")
    if not (cluster := options["cluster"]):
        return [("", "bdev_rbd_create", params)]
    return [
        ("cluster", "bdev_rbd_register_cluster", cluster),
        ("", "bdev_rbd_create", params | {"cluster_name": cluster.get("name")}),
    ]


if __name__ == "__main__":
    converge(Module(OPTIONS), declare)
