#include "bdev_modules/malloc/malloc.h"

#include <numa.h>
#include <stdlib.h>
#include <string.h>

#include "bdev/module.h"
#include "bdev/settings.h"
#include "core/copier.h"
#include "core/heritage.h"
#include "core/iov.h"
#include "core/memory.h"
#include "core/stream.h"
#include "core/tsan.h"
#include "core/worker.h"

/* The block layer zeroes anything longer, a step each turn. */
enum { INLINE_ZEROING_BYTES = 128 * KIB };
enum { PREFETCH_BYTES = 512 };

struct ram_disk {
	struct bdev bdev;
	struct shared_memory memory;
};

static char *memory_at(struct bdev *bdev, uint64_t offset)
{
	return (char *)CONTAINER_OF(bdev, struct ram_disk, bdev)->memory.base + offset;
}

static void store(char *memory, const void *data, size_t bytes)
{
	TSAN_READ(data, bytes);
	TSAN_BEGIN_MEDIUM_STORE();
	stream_copy(memory, data, bytes);
	TSAN_END_MEDIUM_STORE();
}

static void store_zeroes(char *memory, size_t bytes)
{
	TSAN_BEGIN_MEDIUM_STORE();
	memset(memory, 0, bytes);
	TSAN_END_MEDIUM_STORE();
}

static inline enum bdev_status execute(struct bdev_io *io)
{
	char *memory = memory_at(io->bdev, bdev_io_offset(io));

	switch (io->op) {
	case BDEV_READ:
		iov_scatter(io->iov, io->iov_count, memory);
		return BDEV_OK;
	case BDEV_WRITE:
		for (unsigned int i = 0; i < io->iov_count; memory += io->iov[i++].iov_len)
			store(memory, io->iov[i].iov_base, io->iov[i].iov_len);
		return BDEV_OK;
	case BDEV_COMPARE:
		return iov_equal(io->iov, io->iov_count, memory) ? BDEV_OK : BDEV_MISCOMPARE;
	case BDEV_UNMAP:
	case BDEV_WRITE_ZEROES:
		if (bdev_io_bytes(io) > INLINE_ZEROING_BYTES)
			return BDEV_UNSUPPORTED;
		store_zeroes(memory, bdev_io_bytes(io));
		return BDEV_OK;
	default:
		return BDEV_OK; /* memory is the media, so there is nothing to flush */
	}
}

static void copied(struct copy *copy, bool is_made)
{
	struct bdev_io *io = CONTAINER_OF(copy, struct bdev_io, scratch);

	bdev_complete(io, is_made ? BDEV_OK : execute(io));
}

/* Such an I/O cannot be aborted, so no write is left half made. */
static __attribute__((noinline)) enum bdev_status offer_to_copier(struct bdev_io *io)
{
	struct copy *copy = (struct copy *)io->scratch;

	static_assert(sizeof(*copy) <= sizeof(io->scratch), "a copy lies in its I/O");
	if (io->op > BDEV_WRITE || !copier_wants(bdev_io_bytes(io)) ||
	    io->iov->iov_base == memory_zeroes())
		return execute(io);
	*copy = (struct copy){
		.done = copied,
		.memory = memory_at(io->bdev, bdev_io_offset(io)),
		.bytes = bdev_io_bytes(io),
		.iov = io->iov,
		.iov_count = io->iov_count,
		.to_memory = io->op == BDEV_WRITE,
	};
	return copier_start(copy) ? BDEV_PENDING : execute(io);
}

static enum bdev_status submit(struct bdev_io *io)
{
	return UNLIKELY(bdev_io_reactor(io)->copier) ? offer_to_copier(io) : execute(io);
}

static const void *lend(struct bdev *bdev, uint64_t offset, size_t bytes, bool stable)
{
	const char *memory = memory_at(bdev, offset);

	if (stable && (reactor_count > 1 || this_reactor->copier))
		return NULL;
	/* The loan is used later in the turn, and the processor then fetches the rest. */
	for (size_t at = 0; at < MIN(bytes, (size_t)PREFETCH_BYTES); at += CACHE_LINE_BYTES)
		__builtin_prefetch(memory + at, 0, 2);
	return memory;
}

static void describe(const struct bdev *bdev, struct api_sink *sink)
{
	const struct api_bdev_malloc_create params = {
		.name = bdev->name,
		.num_blocks = bdev->block_count,
		.block_size = bdev->block_size,
		.physical_block_size = bdev->physical_block_size,
		.optimal_io_boundary = bdev->optimal_boundary,
		.numa_id = bdev->numa_node,
		.uuid = bdev_described_uuid(bdev, sink),
	};

	api_emit_bdev_malloc_create(sink, &params);
}

/* It keeps its UUID, since it keeps its data. */
static void pass(struct bdev *bdev, struct heirloom *heirloom)
{
	struct shared_memory *memory = &CONTAINER_OF(bdev, struct ram_disk, bdev)->memory;

	heirloom_array(heirloom, "uuid", &bdev->uuid, sizeof(bdev->uuid));
	heirloom_pass_descriptor(heirloom, "memory", &memory->fd);
}

/* What a DMA engine may reach. */
static size_t whole_pages(const struct shared_memory *memory)
{
	return memory->bytes - memory->bytes % HUGE_PAGE_BYTES;
}

static int free_memory(void *argument)
{
	struct shared_memory *memory = argument;

	region_remove(memory->base, whole_pages(memory));
	shared_memory_destroy(memory);
	return 0;
}

static void destroy_await(struct bdev *bdev)
{
	struct ram_disk *disk = CONTAINER_OF(bdev, struct ram_disk, bdev);

	if (worker_run_await(free_memory, &disk->memory, &(struct error){0}))
		free_memory(&disk->memory);
	free(disk);
}

static const struct bdev_ops malloc_ops = {
	.product_name = "Malloc disk",
	.method_prefix = "bdev_malloc",
	.submit = submit,
	.lend = lend,
	.describe = describe,
	.destroy_await = destroy_await,
	.bequeath = pass,
};

struct allocation {
	struct ram_disk *disk;
	struct error *error;
	bool is_inherited;
};

static int allocate_memory(void *argument)
{
	const struct allocation *allocation = argument;
	struct ram_disk *disk = allocation->disk;
	uint64_t bytes = disk->bdev.block_count * disk->bdev.block_size;
	int rc = allocation->is_inherited
			 ? shared_memory_open(&disk->memory, disk->memory.fd, bytes)
			 : shared_memory_create(&disk->memory, bytes, disk->bdev.numa_node);

	if (rc == -ENOMEM)
		return error_set(allocation->error, rc,
				 "%" PRIu64
				 " MiB is more than the %zu MiB of memory available; ask "
				 "for fewer blocks or free some",
				 howmany(bytes, MIB), memory_available() / MIB);
	if (rc)
		return error_set(allocation->error, rc,
				 "cannot open a descriptor for its memory; raise ulimit -n");
	/* If this fails, the CPU makes its copies. */
	region_add(disk->memory.base, whole_pages(&disk->memory), REGION_PAGED);
	return 0;
}

int malloc_create_await(const struct api_bdev_malloc_create *params, char name[BDEV_NAME_MAX + 1],
			struct error *error)
{
	static unsigned int next_number;
	struct heirloom *heirloom = params->name ? inherited("bdev", params->name) : NULL;
	int rc = params->name ? bdev_check_name(params->name, error) : 0;

	if (rc)
		return rc;

	struct ram_disk *disk = calloc(1, sizeof(*disk));
	if (!disk)
		return error_no_memory(error);
	disk->bdev = (struct bdev){
		.ops = &malloc_ops,
		.block_count = params->num_blocks,
		.block_size = params->block_size,
		.physical_block_size = params->physical_block_size,
		.optimal_boundary = params->optimal_io_boundary,
		.uuid = params->uuid,
		.uuid_implied = !uuid_is_set(params->uuid),
		.synchronous = true,
		.uses_copier = true,
		.can_unmap = true,
		.unmap_zeroes = true,
		.numa_node = params->numa_id,
	};
	if (heirloom)
		pass(&disk->bdev, heirloom);
	if (params->numa_id < -1 || params->numa_id > numa_max_node())
		rc = error_set(error, -EINVAL, "numa_id %d is no node here; give 0 to %d, or -1",
			       params->numa_id, numa_max_node());
	if (rc || (rc = bdev_check_geometry(&disk->bdev, error)) ||
	    (rc = worker_run_await(allocate_memory, &(struct allocation){disk, error, heirloom},
				   error))) {
		free(disk);
		return params->name ? error_prefix(error, rc, "RAM disk \"%s\": ", params->name)
				    : error_prefix(error, rc, "the RAM disk: ");
	}
	bdev_choose_name(params->name, "Malloc", &next_number, name);
	if ((rc = bdev_register(&disk->bdev, name, error)))
		destroy_await(&disk->bdev);
	return rc;
}

int malloc_delete_await(const char *name, bool force, struct error *error)
{
	struct bdev *bdev;
	const char *host =
		bdev_find(name, &malloc_ops, &bdev, error) ? NULL : bdev_connected_host(bdev);

	if (host && !force)
		return error_set(error, -EBUSY,
				 "RAM disk \"%s\" is in use by host %s, through %s; disconnect the "
				 "host, or give force to lose the data anyway",
				 name, host, bdev->claim->owner);
	return bdev_delete_await(name, &malloc_ops, error);
}
