"""Keys in the text forms that nvme-cli prints, and their files."""

import base64
import random
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from basalt import Client

HASHES = {1: "sha256", 2: "sha384", 3: "sha512"}


@dataclass(frozen=True)
class Key:
    prefix: str
    hash: int
    secret: bytes

    @classmethod
    def chap(cls, seed: str, hash_: int = 1, length: int = 32) -> Self:
        return cls("DHHC-1", hash_, random.Random(seed).randbytes(length))

    @classmethod
    def tls(cls, seed: str, hash_: int = 1, length: int = 0) -> Self:
        length = length or (48 if hash_ == 2 else 32)
        return cls("NVMeTLSkey-1", hash_, random.Random(seed).randbytes(length))

    @classmethod
    def parse(cls, text: str) -> Self:
        prefix, hash_, encoded, _ = text.split(":")
        return cls(prefix, int(hash_), base64.b64decode(encoded)[:-4])

    @property
    def encoded(self) -> str:
        checksum = zlib.crc32(self.secret).to_bytes(4, "little")
        return base64.b64encode(self.secret + checksum).decode()

    @property
    def text(self) -> str:
        return f"{self.prefix}:{self.hash:02}:{self.encoded}:"

    def write(self, path: Path) -> str:
        return write_private(path, self.text.encode())

    def add(self, rpc: Client, folder: Path, name: str) -> str:
        """Returns the name."""
        rpc.keyring_file_add_key(name=name, path=self.write(folder / name))
        return name


def write_private(path: Path, contents: bytes) -> str:
    path.touch(0o600)
    path.write_bytes(contents)
    return str(path)
