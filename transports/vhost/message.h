/* The messages of the vhost-user protocol, on sockets that never block. Numbers are the host's. */
#pragma once

#include "core/util.h"

enum { VHOST_REGIONS_MAX = 8, VHOST_CONFIG_MAX_BYTES = 256 };

enum vhost_message_type {
	MESSAGE_GET_FEATURES = 1,
	MESSAGE_SET_FEATURES = 2,
	MESSAGE_SET_OWNER = 3,
	MESSAGE_RESET_OWNER = 4,
	MESSAGE_SET_MEM_TABLE = 5,
	MESSAGE_SET_VRING_NUM = 8,
	MESSAGE_SET_VRING_ADDR = 9,
	MESSAGE_SET_VRING_BASE = 10,
	MESSAGE_GET_VRING_BASE = 11,
	MESSAGE_SET_VRING_KICK = 12,
	MESSAGE_SET_VRING_CALL = 13,
	MESSAGE_SET_VRING_ERR = 14,
	MESSAGE_GET_PROTOCOL_FEATURES = 15,
	MESSAGE_SET_PROTOCOL_FEATURES = 16,
	MESSAGE_GET_QUEUE_NUM = 17,
	MESSAGE_SET_VRING_ENABLE = 18,
	MESSAGE_SET_BACKEND_REQ_FD = 21,
	MESSAGE_GET_CONFIG = 24,
	MESSAGE_SET_CONFIG = 25,
	MESSAGE_GET_INFLIGHT_FD = 31,
	MESSAGE_SET_INFLIGHT_FD = 32,
};

/* On the channel from the back end. */
enum { MESSAGE_CONFIG_CHANGED = 2 };

enum { MESSAGE_VERSION = 1, MESSAGE_VERSION_MASK = 3, MESSAGE_IS_REPLY = 4, MESSAGE_WANTS_ACK = 8 };
/* In the number of a message that brings a ring's descriptor. */
enum { MESSAGE_RING_MASK = 0xff, MESSAGE_HAS_NO_FD = 0x100 };

#define VHOST_BIT(number) (UINT64_C(1) << (number))

enum { FEATURE_PROTOCOL = 30 };
enum {
	PROTOCOL_QUEUES = 0,
	PROTOCOL_ACKS = 3,
	PROTOCOL_BACKEND_CHANNEL = 5,
	PROTOCOL_CONFIG = 9,
	PROTOCOL_INFLIGHT = 12,
};

struct vhost_message_header {
	uint32_t type;
	uint32_t flags;
	uint32_t size;
};

struct vhost_ring_state {
	uint32_t index;
	uint32_t number;
};

struct vhost_ring_addresses {
	uint32_t index;
	uint32_t flags;
	uint64_t descriptors;
	uint64_t used;
	uint64_t available;
	uint64_t log;
};

struct vhost_memory_table {
	uint32_t count;
	uint32_t padding;
	struct vhost_table_entry {
		uint64_t guest_address;
		uint64_t bytes;
		uint64_t front_end_address;
		uint64_t file_offset;
	} regions[VHOST_REGIONS_MAX];
};

struct vhost_config_slice {
	uint32_t offset;
	uint32_t size;
	uint32_t flags;
	uint8_t bytes[VHOST_CONFIG_MAX_BYTES];
};

struct vhost_inflight_shape {
	uint64_t bytes;
	uint64_t file_offset;
	uint16_t queue_count;
	uint16_t queue_size;
};

_Static_assert(sizeof(struct vhost_ring_addresses) == 40, "a vring address description");
_Static_assert(sizeof(struct vhost_memory_table) == 264, "a memory regions description");
_Static_assert(sizeof(struct vhost_inflight_shape) == 24, "an inflight description");

/* Zeroed, it is ready to be received. It owns its descriptors. */
struct vhost_message {
	struct vhost_message_header header;
	union vhost_payload {
		uint64_t number;
		struct vhost_ring_state state;
		struct vhost_ring_addresses addresses;
		struct vhost_memory_table table;
		struct vhost_config_slice config;
		struct vhost_inflight_shape inflight;
	} payload;
	int fds[VHOST_REGIONS_MAX];
	unsigned int fd_count;
	size_t received;
};

/* After -EAGAIN, call again when more has come. -EPIPE means that the peer has hung up. */
int vhost_message_receive(int fd, struct vhost_message *message);
/* Fails if the peer has left so much unread that there is no room for it. */
int vhost_message_send(int fd, const struct vhost_message *message);
void vhost_message_close_fds(struct vhost_message *message);
