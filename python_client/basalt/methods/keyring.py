# Generated from rpc/schema by generate.py. Do not edit.
from .. import types
from ..connection import Connection


class KeyringMethods(Connection):
    """Keys."""

    def keyring_file_add_key(self, *, name: str, path: str) -> bool:
        """Read a key from a file, and keep it under a name. Fails with -1 unless the daemon's user
        owns the file and no one else has access to it.

        Args:
            name: A name for the key.
            path: The absolute path of a file that holds what nvme gen-dhchap-key or gen-tls-key
                prints.
        """
        result: bool = self._call_with("keyring_file_add_key", locals())
        return result

    def keyring_file_remove_key(self, *, name: str) -> bool:
        """Forget a key. Connections stay, but what uses the key makes no new one until a key of
        that name is added.

        Args:
            name: The key's name.
        """
        result: bool = self._call_with("keyring_file_remove_key", locals())
        return result

    def keyring_get_keys(self) -> list[types.Key]:
        """List the keys, without their secrets."""
        result: list[types.Key] = self._call_with("keyring_get_keys", locals())
        return result
