"""What the benchmark runs on."""

import os
import platform
import re
import subprocess
from pathlib import Path


def _proc_field(file: str, name: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.*)$", Path("/proc", file).read_text(), re.MULTILINE)
    return found[1] if found else ""


def processor() -> str:
    name = _proc_field("cpuinfo", "model name") or platform.machine()
    if family := _proc_field("cpuinfo", "cpu family"):
        name += f" (family {family}, model {_proc_field('cpuinfo', 'model')})"
    virtual = "virtual " if "hypervisor" in _proc_field("cpuinfo", "flags").split() else ""
    return f"{name}, {os.cpu_count()} {virtual}CPUs"


def memory() -> str:
    def count(name: str) -> int:
        return int(_proc_field("meminfo", name).removesuffix("kB") or 0)

    return (
        f"{count('MemTotal') / 2**20:.0f} GiB, with {count('HugePages_Total'):,} hugepages "
        f"of {count('Hugepagesize') // 1024} MiB reserved"
    )


def system() -> str:
    kernel = platform.release().partition("-")[0]
    return f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {kernel}"


def file_system(folder: Path) -> str:
    command = ["findmnt", "--noheadings", "--output", "FSTYPE", "--target", str(folder)]
    return subprocess.check_output(command, text=True).split()[-1]
