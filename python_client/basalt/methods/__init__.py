# Generated from rpc/schema by generate.py. Do not edit.
from .accel import AccelMethods
from .bdev import BdevMethods
from .blobfs import BlobfsMethods
from .framework import FrameworkMethods
from .iscsi import IscsiMethods
from .keyring import KeyringMethods
from .lvol import LvolMethods
from .nvme import NvmeMethods
from .nvmf import NvmfMethods
from .rbd import RbdMethods
from .scsi import ScsiMethods
from .vhost import VhostMethods


class Methods(
    AccelMethods,
    BdevMethods,
    BlobfsMethods,
    FrameworkMethods,
    IscsiMethods,
    KeyringMethods,
    LvolMethods,
    NvmeMethods,
    NvmfMethods,
    RbdMethods,
    ScsiMethods,
    VhostMethods,
):
    """Every RPC."""
