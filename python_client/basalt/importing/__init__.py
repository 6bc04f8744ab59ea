"""Converts another target's configuration. It never widens access, and notes all that it drops."""

from ..declared import documents
from . import key_files, nvmet, spdk_ini, spdk_json
from .draft import Draft

__all__ = ["Draft", "convert", "key_files"]


def convert(name: str, data: bytes, key_folder: str = key_files.USUAL_FOLDER) -> Draft:
    """From the bytes of nvmetcli's JSON, or of SPDK's JSON or INI file. Raises ConfigError."""
    text = documents.decode(name, data)
    if not text.lstrip().startswith("{"):
        return spdk_ini.convert(name, text, key_folder)
    document = documents.parse_json(name, text)
    if spdk_json.is_saved_config(document):
        return spdk_json.convert(name, document, key_folder)
    return nvmet.convert(name, document, key_folder)
