/* In DPDK 22.11, rte_vhost_vring_call_nonblock() is still marked so. */
#define ALLOW_EXPERIMENTAL_API

#include "transports/vhost/library.h"

#include <linux/magic.h>
#include <rte_vhost.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/tsan.h"
#include "core/worker.h"

/* The library holds a mutex while it unmaps, and the control thread must not wait for that. */
static struct task_lock registry;
static LIST_HEAD(, vhost_library) open_libraries;
static int newest_vid;

/* These two run on the library's thread, which has received the message and has yet to answer. */
static enum rte_vhost_msg_result before_message(int vid, void *message)
{
	TSAN_ACQUIRE(&registry);
	return RTE_VHOST_MSG_RESULT_NOT_HANDLED;
}

static enum rte_vhost_msg_result after_message(int vid, void *message)
{
	TSAN_RELEASE(&registry);
	return RTE_VHOST_MSG_RESULT_NOT_HANDLED;
}

/* For a socket that the library connects to, this runs inside rte_vhost_driver_start(). */
static int note_connection(int vid)
{
	static const struct rte_vhost_user_extern_ops hooks = {before_message, after_message};

	newest_vid = vid;
	return rte_vhost_extern_callback_register(vid, &hooks, NULL);
}

/* Rings start one by one here. A device that the library took to be running could not be reset. */
static int decline_to_run(int vid)
{
	return -1;
}

static const struct rte_vhost_device_ops callbacks = {.new_device = decline_to_run,
						      .new_connection = note_connection};

static int unregister(void *library)
{
	rte_vhost_driver_unregister(((struct vhost_library *)library)->address.sun_path);
	return 0;
}

static void on_readable(struct watch *watch, uint32_t events)
{
	event_signal(&CONTAINER_OF(watch, struct vhost_library, socket)->readable);
}

/* Another process that can reach the folder may have been quicker. */
static int accept_own(int listener)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct ucred peer;

	if (fd < 0)
		return -errno;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
	    peer.pid == getpid())
		return fd;
	close(fd);
	return -EPERM;
}

static int connect_library(struct vhost_library *library, int listener, uint64_t features,
			   uint64_t protocol_features)
{
	const char *path = library->address.sun_path;

	newest_vid = -1;
	if (rte_vhost_driver_register(path, RTE_VHOST_USER_CLIENT | RTE_VHOST_USER_NO_RECONNECT))
		return -ENOSPC;
	rte_vhost_driver_set_features(path, features);
	rte_vhost_driver_set_protocol_features(path, protocol_features);
	rte_vhost_driver_callback_register(path, &callbacks);

	int fd = rte_vhost_driver_start(path) || newest_vid < 0 ? -ENOSPC : accept_own(listener);
	if (fd < 0) {
		unregister(library);
		return fd;
	}
	library->vid = newest_vid;
	library->features = features;
	library->socket = (struct watch){on_readable, fd};
	return 0;
}

/* The library knows a connection by its path, and a deleted controller's may still be open. */
static bool choose_address(struct sockaddr_un *address, const char *path)
{
	const struct vhost_library *other;

	address->sun_family = AF_UNIX;
	for (const char *mark = "0123456789abcdefghijklmnopqrstuvwxyz"; *mark; mark++) {
		snprintf(address->sun_path, sizeof(address->sun_path), "%.105s~%c", path, *mark);
		LIST_FOREACH(other, &open_libraries, link)
			if (strcmp(other->address.sun_path, address->sun_path) == 0)
				break;
		if (!other)
			return true;
	}
	return false;
}

int vhost_library_open_await(struct vhost_library *library, const char *path, uint64_t features,
			     uint64_t protocol_features, struct error *error)
{
	struct sockaddr_un *address = &library->address;
	int rc;

	task_lock_await(&registry);
	if (!choose_address(address, path)) {
		task_unlock(&registry);
		return error_set(error, -EBUSY,
				 "too many of its earlier connections still wait for a device");
	}
	unlink(address->sun_path);

	int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (listener < 0 || bind(listener, address, sizeof(*address)) || listen(listener, 1))
		rc = -errno;
	else
		rc = connect_library(library, listener, features, protocol_features);
	if (listener >= 0)
		close(listener);
	unlink(address->sun_path);
	if (rc == 0)
		LIST_INSERT_HEAD(&open_libraries, library, link);
	task_unlock(&registry);
	if (rc == -ENOSPC)
		return error_set(error, rc, "DPDK has no room for it; detach another guest");
	return rc ? error_set(error, rc, "cannot reach DPDK through %s: %s", path, strerror(-rc))
		  : 0;
}

void vhost_library_close_await(struct vhost_library *library)
{
	task_lock_await(&registry);
	if (worker_run_await(unregister, library, &(struct error){0}))
		unregister(library);
	LIST_REMOVE(library, link);
	task_unlock(&registry);
	close(library->socket.fd);
}

static int exchange_await(struct vhost_library *library, struct vhost_message request,
			  struct vhost_message *answer, struct error *error)
{
	/* With this flag the library answers everything, and keeps the connection after a fault. */
	request.header.flags = MESSAGE_VERSION | MESSAGE_WANTS_ACK;
	TSAN_RELEASE(&registry);

	int rc = watch_start(&library->socket, EPOLLIN);
	if (rc == 0) {
		if ((rc = vhost_message_send(library->socket.fd, &request)) == 0)
			while ((rc = vhost_message_receive(library->socket.fd, answer)) == -EAGAIN)
				event_await(&library->readable);
		watch_stop(&library->socket);
	}
	TSAN_ACQUIRE(&registry);
	vhost_message_close_fds(answer);
	return rc ? error_set(error, rc, "DPDK has not answered: %s", strerror(-rc)) : 0;
}

int vhost_library_ask_await(struct vhost_library *library, struct vhost_message *message,
			    struct error *error)
{
	struct vhost_message answer = {0};
	int rc = exchange_await(library, *message, &answer, error);

	message->header.size = answer.header.size;
	message->payload = answer.payload;
	return rc;
}

int vhost_library_tell_await(struct vhost_library *library, const struct vhost_message *message,
			     struct error *error)
{
	struct vhost_message answer = {0};
	int rc = exchange_await(library, *message, &answer, error);

	if (rc == 0 && answer.payload.number)
		return error_set(error, -EINVAL, "DPDK has refused it");
	return rc;
}

static bool is_in_hugepages(int fd)
{
	struct statfs system;

	return fstatfs(fd, &system) == 0 && system.f_type == HUGETLBFS_MAGIC &&
	       (size_t)system.f_bsize % HUGE_PAGE_BYTES == 0;
}

int vhost_library_get_memory(const struct vhost_library *library, struct vhost_guest_memory *memory,
			     struct error *error)
{
	struct rte_vhost_memory *table;

	if (rte_vhost_get_mem_table(library->vid, &table))
		return error_no_memory(error);
	assert(table->nregions <= VHOST_REGIONS_MAX);
	for (memory->count = 0; memory->count < table->nregions; memory->count++) {
		const struct rte_vhost_mem_region *region = &table->regions[memory->count];
		size_t offset = region->host_user_addr - (uintptr_t)region->mmap_addr;

		memory->regions[memory->count] =
			(struct vhost_region){region->guest_phys_addr,
					      region->size,
					      (char *)region->mmap_addr + offset,
					      {region->mmap_addr, region->mmap_size},
					      is_in_hugepages(region->fd)};
	}
	free(table);
	return 0;
}

static bool is_placed(const struct vhost_guest_memory *memory, const void *part, size_t bytes,
		      size_t alignment)
{
	return (uintptr_t)part % alignment == 0 && vhost_memory_holds(memory, part, bytes);
}

bool vhost_library_get_ring(const struct vhost_library *library, unsigned int index,
			    const struct vhost_guest_memory *memory, struct vhost_ring *ring)
{
	struct rte_vhost_vring found;

	if (rte_vhost_get_vhost_vring(library->vid, (uint16_t)index, &found))
		return false;
	*ring = (struct vhost_ring){found.desc, found.avail, found.used, ring->size, found.kickfd};
	return ring->size && found.kickfd >= 0 &&
	       is_placed(memory, found.desc, ring->size * sizeof(*found.desc),
			 VRING_DESC_ALIGN_SIZE) &&
	       is_placed(memory, found.avail, sizeof(*found.avail) + ring->size * sizeof(uint16_t),
			 VRING_AVAIL_ALIGN_SIZE) &&
	       is_placed(memory, found.used,
			 sizeof(*found.used) + ring->size * sizeof(struct vring_used_elem),
			 VRING_USED_ALIGN_SIZE);
}

void vhost_library_set_position(const struct vhost_library *library, unsigned int index,
				uint16_t position)
{
	rte_vhost_set_vring_base(library->vid, (uint16_t)index, position, position);
}

/* The library's thread holds the ring's lock for a moment after it has answered a message. */
bool vhost_library_interrupt(const struct vhost_library *library, unsigned int index)
{
	return rte_vhost_vring_call_nonblock(library->vid, (uint16_t)index) != -EAGAIN;
}
