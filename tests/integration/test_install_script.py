"""How scripts/install.sh treats the machine."""

import os
import subprocess

from support.builds import ROOT


def test_an_installation_that_is_cut_short_enables_no_service(tmp_path):
    """Debian's own helper, as the packages call it, in a root of our own."""
    units = tmp_path / "lib/systemd/system"
    for folder in units, tmp_path / "bin", tmp_path / "etc/systemd/system":
        folder.mkdir(parents=True)
    (tmp_path / "bin/systemctl").touch(0o755)
    for name in "ceph.target", "other.target":
        (units / name).write_text("[Install]\nWantedBy=multi-user.target\n")
    script = """
        . scripts/install.sh
        as_root() { "${@/#\\/etc/$DPKG_ROOT/etc}"; }
        dpkg-query() { :; }
        install_packages() { deb-systemd-helper enable ceph.target other.target; exit; }
        install_ceph
    """
    env = os.environ | {"DPKG_ROOT": str(tmp_path), "DPKG_MAINTSCRIPT_PACKAGE": "ceph-common"}
    subprocess.run(["bash", "-euc", script], cwd=ROOT, env=env, check=True)
    assert [link.name for link in tmp_path.glob("etc/systemd/system/*.wants/*")] == ["other.target"]
