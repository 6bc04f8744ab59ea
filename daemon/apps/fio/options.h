/* What a job asks for: the engine's own options, and which of fio's it can serve. */
#pragma once

#include <config-host.h>

#include <fio.h>

#include "apps/fio/disk.h"

enum { HEADER_DIGEST = 1, DATA_DIGEST = 2 };

struct engine_options {
	void *unused; /* to fio, an offset of 0 means none */
	char *config_path;
	char *hostnqn;
	unsigned int digests;
	int loss_timeout_sec;
	unsigned long long stall_timeout_us;
	unsigned int ignored;
};

extern struct fio_option engine_option_table[];

static inline const struct engine_options *options_of(const struct thread_data *td)
{
	return td->eo;
}

int options_check(struct thread_data *td, struct error *error);
int options_check_memory(struct thread_data *td, struct error *error);
int options_check_disk(struct thread_data *td, const struct disk *disk, struct error *error);
