/* A guest's memory. It changes only while none of the session's queues runs. */
#pragma once

#include <sys/uio.h>

#include "core/error.h"
#include "transports/vhost/message.h"

struct vhost_guest_memory {
	struct vhost_region {
		uint64_t guest_address;
		uint64_t bytes;
		char *base;
		struct iovec mapping; /* which may hold more than the region */
		bool is_huge;
	} regions[VHOST_REGIONS_MAX];
	unsigned int count;
};

/* NULL if the guest has no such address. Cuts `bytes` down to what lies in one piece. */
static inline void *vhost_memory_at(const struct vhost_guest_memory *memory, uint64_t guest_address,
				    uint64_t *bytes)
{
	for (unsigned int i = 0; i < memory->count; i++) {
		const struct vhost_region *region = &memory->regions[i];
		uint64_t offset = guest_address - region->guest_address;

		if (offset < region->bytes) {
			*bytes = MIN(*bytes, region->bytes - offset);
			return region->base + offset;
		}
	}
	return NULL;
}

bool vhost_memory_holds(const struct vhost_guest_memory *memory, const void *base, size_t bytes);
/* Whether the file is long enough to be mapped so. */
bool vhost_file_holds(int fd, uint64_t offset, uint64_t bytes);

/* Guards it, and lets SSDs and RDMA devices reach it directly where they safely can. */
int vhost_memory_adopt(struct vhost_guest_memory *memory, int socket_fd, struct error *error);
/* Before it is unmapped. It is left empty. */
void vhost_memory_forget_await(struct vhost_guest_memory *memory);
