#include "transports/vhost/memory.h"

#include <sys/stat.h>

#include "core/guard.h"
#include "core/region.h"
#include "core/worker.h"

bool vhost_memory_holds(const struct vhost_guest_memory *memory, const void *base, size_t bytes)
{
	for (unsigned int i = 0; i < memory->count; i++) {
		const struct vhost_region *region = &memory->regions[i];
		uint64_t offset = (uintptr_t)base - (uintptr_t)region->base;

		if (offset < region->bytes && bytes <= region->bytes - offset)
			return true;
	}
	return false;
}

bool vhost_file_holds(int fd, uint64_t offset, uint64_t bytes)
{
	struct stat file;

	return fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && bytes &&
	       offset <= (uint64_t)file.st_size && bytes <= (uint64_t)file.st_size - offset;
}

static struct iovec huge_pages_of(const struct vhost_region *region)
{
	size_t lead = (uintptr_t)region->base % HUGE_PAGE_BYTES;

	return (struct iovec){region->base - lead, roundup(lead + region->bytes, HUGE_PAGE_BYTES)};
}

/*
 * Devices get only hugepages. A balloon takes ordinary pages out of the file, and a device that had
 * pinned them would go on using pages that are no longer the guest's. Drivers copy all others.
 */
int vhost_memory_adopt(struct vhost_guest_memory *memory, int socket_fd, struct error *error)
{
	int rc = 0;

	for (unsigned int i = 0; i < memory->count; i++) {
		struct vhost_region *region = &memory->regions[i];
		const struct iovec pages = huge_pages_of(region);

		if (region->is_huge && region_add(pages.iov_base, pages.iov_len, REGION_HUGE))
			region->is_huge = false;
		rc = rc ? rc : guard_add((struct guard){region->mapping, socket_fd}, error);
	}
	return rc;
}

static int withdraw(void *region)
{
	const struct iovec pages = huge_pages_of(region);

	region_remove(pages.iov_base, pages.iov_len);
	return 0;
}

/* On a worker, since each page that a device has used takes a system call. */
void vhost_memory_forget_await(struct vhost_guest_memory *memory)
{
	while (memory->count) {
		struct vhost_region *region = &memory->regions[--memory->count];

		guard_remove(region->mapping.iov_base);
		if (region->is_huge && worker_run_await(withdraw, region, &(struct error){0}))
			withdraw(region);
	}
}
