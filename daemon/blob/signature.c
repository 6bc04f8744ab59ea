#include "blob/signature.h"

#include <blkid/blkid.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bdev/examine.h"
#include "blob/blobstore.h"
#include "core/worker.h"

/* As much of each end as a new store clears. */
enum { END_BYTES = MIB };

struct probe {
	uint64_t device_bytes;
	const char *head;
	const char *tail; /* optional */
	size_t end_bytes;
	struct signature *found;
	struct error *error;
};

bool signature_is_spdk_store(const char *head)
{
	return memcmp(head, "SPDKBLOB", strlen("SPDKBLOB")) == 0;
}

static void name_signature(blkid_probe probe, struct signature *found)
{
	const char *type;

	blkid_probe_enable_partitions(probe, true);
	blkid_probe_set_superblocks_flags(probe, BLKID_SUBLKS_TYPE | BLKID_SUBLKS_BADCSUM);
	if (blkid_do_probe(probe) != 0)
		return;
	if (blkid_probe_lookup_value(probe, "TYPE", &type, NULL) == 0)
		snprintf(found->text, sizeof(found->text), "a file system or the like (%.40s)",
			 type);
	else if (blkid_probe_lookup_value(probe, "PTTYPE", &type, NULL) == 0)
		snprintf(found->text, sizeof(found->text), "a partition table (%.40s)",
			 strcmp(type, "PMBR") == 0 ? "gpt" : type);
}

static bool put(int fd, const char *data, size_t bytes, uint64_t offset)
{
	return !data || pwrite(fd, data, bytes, (off_t)offset) == (ssize_t)bytes;
}

/* The library reads a file, so it is given a sparse one with the device's ends in it. */
static int run_probe(void *argument)
{
	const struct probe *probe = argument;
	int fd = memfd_create("signatures", MFD_CLOEXEC), rc = 0;
	blkid_probe library = blkid_new_probe();

	if (fd >= 0 && library && ftruncate(fd, (off_t)probe->device_bytes) == 0 &&
	    put(fd, probe->head, probe->end_bytes, 0) &&
	    put(fd, probe->tail, probe->end_bytes, probe->device_bytes - probe->end_bytes) &&
	    blkid_probe_set_device(library, fd, 0, 0) == 0)
		name_signature(library, probe->found);
	else
		rc = error_set(probe->error, -ENOMEM, "cannot look at what the device holds: %m");
	blkid_free_probe(library);
	if (fd >= 0)
		close(fd);
	return rc;
}

static int probe_await(struct probe *probe)
{
	*probe->found = (struct signature){"a store of SPDK's"};
	if (signature_is_spdk_store(probe->head))
		return 0;
	*probe->found->text = '\0';
	return worker_run_await(run_probe, probe, probe->error);
}

int signature_in_head_await(const struct bdev *bdev, const char *head, struct signature *found,
			    struct error *error)
{
	uint64_t bytes = bdev->block_count * bdev->block_size;

	return probe_await(
		&(struct probe){bytes, head, NULL, MIN(bytes, BDEV_HEAD_BYTES), found, error});
}

int signature_read_await(struct bdev *bdev, struct signature *found, struct error *error)
{
	uint64_t bytes = bdev->block_count * bdev->block_size;
	size_t end = MIN(bytes, END_BYTES);
	char *ends = calloc(2, END_BYTES);
	int rc = ends ? bdev_read_await(bdev, 0, end, ends, error) : error_no_memory(error);

	if (rc == 0 && (rc = bdev_read_await(bdev, bytes - end, end, ends + END_BYTES, error)) == 0)
		rc = probe_await(&(struct probe){bytes, ends, ends + END_BYTES, end, found, error});
	if (rc == 0 && !*found->text && blobstore_is_in(ends, end))
		*found = (struct signature){"a store that is not loaded"};
	free(ends);
	return rc;
}

int signature_refuse(const struct bdev *bdev, const char *content, struct error *error)
{
	return error_set(error, -EBUSY, "bdev \"%s\" holds %s; give force to destroy that",
			 bdev->name, content);
}
