/* The file that keeps a namespace's reservations. It is SPDK's JSON, so either can take over. */
#pragma once

#include "nvmf/nvmf.h"

/* What `file` points to lies in the arena. */
int ptpl_file_parse(const char *text, size_t length, struct arena *arena,
		    struct nvmf_ptpl_file *file, struct error *error);
/* Also checks that the file can be written. */
int ptpl_file_read_await(const char *path, bool must_exist, struct arena *arena,
			 struct nvmf_ptpl_file *file, struct error *error);
/* Makes an empty one unless there is one, so that to find none later is a fault. */
int ptpl_file_create_await(const char *path, struct error *error);
/* A crash leaves the old file or the new. */
int ptpl_file_write_await(const char *path, const struct nvmf_ptpl_file *file, struct error *error);
