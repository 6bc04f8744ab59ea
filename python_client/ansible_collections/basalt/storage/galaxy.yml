namespace: basalt
name: storage
version: 0.1.0
readme: README.md
authors:
  - The Basalt authors
description: Devices, volumes, and NVMe-oF, iSCSI and vhost targets of the Basalt storage daemon
tags: [storage, linux, nvme]
build_ignore: [.mypy_cache, .ruff_cache]
