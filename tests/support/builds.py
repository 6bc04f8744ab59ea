"""The builds of the daemon that tests run against."""

import os
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT / "tests" / "samples"
# For `cmake --install`. The usual list of installed files may be root's, after an earlier sudo.
OWN_MANIFEST = ("--component", "Unspecified")
DEFAULT_FOLDERS = {
    "release": ROOT / "build",
    "sanitize": ROOT / "build" / "sanitize",
    "threads": ROOT / "build" / "threads",
}


@dataclass(frozen=True)
class Build:
    name: str
    folder: Path
    more_tsan_options: str = ""

    @property
    def program(self) -> Path:
        return self.folder / "basaltd"

    @property
    def sanitized(self) -> bool:
        return self.name != "release"

    @property
    def cores(self) -> list[int]:
        """One reactor for the release build, two for the sanitizers, so both shapes are tested."""
        return sorted(os.sched_getaffinity(0))[: 2 if self.sanitized else 1]

    @property
    def environment(self) -> dict[str, str]:
        if not self.sanitized:
            return {}
        if self.name == "threads":
            # Without io_sync=0, any send would count as ordered before a later receive on any
            # socket, which hides races between reactors. To halt fails the test that raced.
            options = f"io_sync=0:halt_on_error=1:atexit_sleep_ms=0:{self.more_tsan_options}"
            return {"TSAN_OPTIONS": options}
        return {
            "ASAN_OPTIONS": "detect_leaks=1:verify_asan_link_order=0",
            "UBSAN_OPTIONS": "print_stacktrace=1",
        }


RELEASE = Build("release", DEFAULT_FOLDERS["release"])


def parse_builds(text: str) -> list[Build]:
    """Read a list such as "release,sanitize=/some/folder"."""
    builds = []
    for item in text.split(","):
        name, _, folder = item.partition("=")
        if name not in DEFAULT_FOLDERS:
            raise ValueError(f"no build is called {name!r}; choose from {list(DEFAULT_FOLDERS)}")
        builds.append(Build(name, Path(folder).resolve() if folder else DEFAULT_FOLDERS[name]))
    return builds
