/*
 * Which devices may be searched for what is stored on them. No module reads a format from a
 * device, so this is policy that is kept and saved, and an examination is over at once.
 */
#pragma once

#include "core/error.h"

void bdev_examine_automatically(bool automatic);
/* The device need not exist yet, since SPDK saves this call before the one that creates it. */
int bdev_examine_allow(const char *name, struct error *error);
