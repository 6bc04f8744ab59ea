# Generated from rpc/schema by generate.py. Do not edit.
from typing import TypedDict


class ScsiDevice(TypedDict):
    id: int
    device_name: str
