"""What `cmake --install` gives, used from outside the tree through pkg-config alone."""

import os
import shlex
import shutil
import subprocess

import pytest
from perf_tool import location
from served import MIB, NQN

from support.blobfs import write_disk_config
from support.builds import OWN_MANIFEST, ROOT
from support.config_file import call, write_config
from support.storage import image, run

pytestmark = pytest.mark.both_builds

# Each is a promise to the library's users, so none may join or leave unnoticed.
HEADERS = {
    "auth": "secret",
    "": "basalt rocksdb",
    "api": "api",
    "bdev": "bdev io module stack",
    "blob": "blobstore io",
    "blobfs": "blobfs",
    "core": "arena buffer env error log name_map reactor region task ticks util uuid version",
    "library": "library",
    "nvme": "host location wire",
}
WARNINGS = ["-Wall", "-Wextra", "-Wno-unused-parameter", "-Wno-missing-field-initializers"]


class Installation:
    def __init__(self, build, folder):
        self.folder, self.prefix = folder, folder / "moved"
        run("cmake", "--install", build.folder, "--prefix", folder / "first", *OWN_MANIFEST)
        (folder / "first").rename(self.prefix)
        (self.archive,) = self.prefix.rglob("libbasalt.a")
        search = {"PKG_CONFIG_PATH": str(self.archive.parent / "pkgconfig")}
        self.environment = {**os.environ, **build.environment, **search}

    def run(self, *command):
        options = {"cwd": self.folder, "env": self.environment, "text": True, "timeout": 60}
        done = subprocess.run(command, capture_output=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def compile(self, *arguments, needs=("--cflags", "--libs"), compiler="cc", package="basalt"):
        flags = shlex.split(self.run("pkg-config", *needs, package))
        # Without the plugin, the linker cannot read one compiler's intermediate code.
        self.run(compiler, *WARNINGS, "-Werror", "-fno-use-linker-plugin", *arguments, *flags)

    def example(self, name):
        self.compile(shutil.copy(ROOT / "examples" / f"{name}.c", self.folder), "-o", name)
        return self.folder / name


@pytest.fixture(scope="module")
def installed(build, tmp_path_factory):
    return Installation(build, tmp_path_factory.mktemp("installed"))


def test_the_programs_are_installed(installed):
    version = installed.run("pkg-config", "--modversion", "basalt")
    for program in ("basaltd", "basalt-perf"):
        assert installed.run(installed.prefix / "bin" / program, "-v") == f"Basalt v{version}"


def test_each_header_compiles_alone(installed):
    root = installed.prefix / "include" / "basalt"
    headers = sorted(root.rglob("*.h"))
    assert headers == sorted(
        root / folder / f"{name}.h" for folder, names in HEADERS.items() for name in names.split()
    )
    headers.remove(root / "rocksdb.h")
    sources = [installed.folder / f"alone{number}.c" for number in range(len(headers))]
    for source, header in zip(sources, headers, strict=True):
        source.write_text(f"#include <{header.relative_to(root.parent)}>\n")
    installed.compile("-std=c11", "-fsyntax-only", *sources, needs=["--cflags"])


def test_a_program_may_use_the_names_of_private_functions(installed):
    source = installed.folder / "names.c"
    source.write_text("""
        #include <basalt/basalt.h>
        void iov_zero(void) {}
        void memory_start(void) { __builtin_trap(); }
        static int nothing(void *argument, struct error *error) { return 0; }
        int main(void)
        {
            return basalt_run(&(struct basalt_options){0}, nothing, NULL, &(struct error){0});
        }
    """)
    assert "memory_start" in installed.run("nm", installed.archive).split()
    installed.compile(source, "-o", "names")
    installed.run("./names")


def test_a_second_run_is_refused(installed):
    source = installed.folder / "twice.c"
    source.write_text("""
        #include <basalt/basalt.h>
        #include <stdio.h>
        static int greet(void *argument, struct error *error) { return puts("ran") < 0; }
        int main(void)
        {
            struct error error;
            for (int i = 0; i < 2; i++)
                if (basalt_run(&(struct basalt_options){0}, greet, NULL, &error))
                    puts(error.text);
        }
    """)
    installed.compile(source, "-o", "twice")
    assert installed.run("./twice").startswith("ran\nbasalt_run() starts only once")


def test_the_driver_example_writes_and_reads(installed, target):
    program = installed.example("nvme_read_write")
    output = installed.run(program, location(target.export.port, NQN), "Hello, 100%s")
    assert output == "Block 0 of namespace 1 holds: Hello, 100%s\n"
    assert target.counters()["num_read_ops"] == 1
    assert target.queue().read(1, 0, 512) == b"Hello, 100%s".ljust(512, b"\0")


def test_the_virtual_bdev_example_guards_its_base(installed, storage):
    program = installed.example("virtual_bdev")
    # One base completes inline, and the other later.
    for folder in (storage.folder("/dev/shm"), storage.folder()):
        path = image(folder, MIB)
        base = call("bdev_aio_create", name="Disk0", filename=str(path), block_size=4096)
        output = installed.run(program, write_config(folder, base), "Disk0")
        assert output == "Block 7: refused\nBlock 8: written\n"
        assert path.read_bytes() == (bytes(8 * 4096) + b"*" * 4096).ljust(MIB, b"\0")


def test_the_rocksdb_example_counts_its_runs(installed, build, tmp_path):
    if build.name == "threads":
        pytest.skip("ThreadSanitizer cannot see into Debian's librocksdb")
    source = shutil.copy(ROOT / "examples" / "rocksdb_counter.cc", installed.folder)
    installed.compile(source, "-o", "counter", compiler="c++", package="basalt-rocksdb")
    config = write_disk_config(image(tmp_path, 64 * MIB))
    for number in (1, 2):
        assert installed.run("./counter", config, "Disk") == f"This is run {number}\n"
