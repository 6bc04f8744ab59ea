"""Where the Ansible collection is, and the Python that runs it."""

from support.builds import ROOT

PYTHON = "/usr/bin/python3"
COLLECTIONS = ROOT / "python_client"
COLLECTION = COLLECTIONS / "ansible_collections" / "basalt" / "storage"
MODULES = sorted(path.stem for path in (COLLECTION / "plugins" / "modules").glob("*.py"))
PACKAGE = "ansible_collections.basalt.storage.plugins.modules"
