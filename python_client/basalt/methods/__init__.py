# Generated from rpc/schema by generate.py. Do not edit.
from .bdev import BdevMethods
from .framework import FrameworkMethods
from .nvmf import NvmfMethods


class Methods(BdevMethods, FrameworkMethods, NvmfMethods):
    """Every RPC."""
