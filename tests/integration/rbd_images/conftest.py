import itertools
from contextlib import closing
from dataclasses import replace

import pytest

from support import nvme
from support.ceph import Ceph
from support.fixtures import closed_afterwards

image_numbers = itertools.count()


@pytest.fixture(scope="module")
def build(build):
    """ThreadSanitizer cannot see the atomics by which Ceph's libraries order their own threads."""
    return replace(build, more_tsan_options="ignore_noninstrumented_modules=1")


@pytest.fixture(scope="package")
def ceph(tmp_path_factory):
    with closing(Ceph(tmp_path_factory.mktemp("ceph"))) as cluster:
        yield cluster


@pytest.fixture
def new_image(ceph):
    """Without exclusive-lock, as docs/ceph.md has it, unless the features say otherwise."""

    def create(mebibytes=8, features="layering"):
        name = f"image{next(image_numbers)}"
        ceph.rbd("create", name, "--size", mebibytes, "--image-feature", features)
        return name

    return create


@pytest.fixture
def image(new_image):
    return new_image()


@pytest.fixture
def connect():
    """Gives a controller of an export."""
    yield from closed_afterwards(
        lambda export: nvme.Controller(("127.0.0.1", export.port), export.nqn)
    )
