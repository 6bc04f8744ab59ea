/*
 * All of Basalt's public interface. Build with `pkg-config --cflags --libs basalt`, and start at
 * basalt_run(). Each of these headers may also be included alone.
 */
#pragma once

#include "core/version.h"
#include "library/library.h"

/* Reactors, messages, pollers and timers; tasks; memory for I/O; the log. */
#include "core/buffer.h"
#include "core/log.h"
#include "core/reactor.h"
#include "core/region.h"
#include "core/task.h"

/* Using a bdev, and adding one. */
#include "bdev/bdev.h"
#include "bdev/io.h"
#include "bdev/module.h"
#include "bdev/stack.h"

/* Blobs on a bdev, and files in them. */
#include "blob/blobstore.h"
#include "blob/io.h"
#include "blobfs/blobfs.h"

/* The NVMe host driver. */
#include "nvme/host.h"
