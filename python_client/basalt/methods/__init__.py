# Generated from rpc/schema by generate.py. Do not edit.
from .bdev import BdevMethods
from .framework import FrameworkMethods
from .keyring import KeyringMethods
from .lvol import LvolMethods
from .nvme import NvmeMethods
from .nvmf import NvmfMethods


class Methods(BdevMethods, FrameworkMethods, KeyringMethods, LvolMethods, NvmeMethods, NvmfMethods):
    """Every RPC."""
