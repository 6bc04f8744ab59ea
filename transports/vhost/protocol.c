/* What each message of a front end must look like, and what it does. */
#include <fcntl.h>
#include <linux/virtio_config.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "transports/vhost/session.h"

typedef int handler(struct vhost_session *session, struct vhost_message *message,
		    struct error *error);

uint64_t vhost_features_of(const struct vhost_controller *controller)
{
	return controller->features | VHOST_BIT(VIRTIO_F_VERSION_1) |
	       VHOST_BIT(VIRTIO_RING_F_INDIRECT_DESC) | VHOST_BIT(FEATURE_PROTOCOL);
}

uint64_t vhost_protocol_features_of(const struct vhost_controller *controller)
{
	uint64_t features = VHOST_BIT(PROTOCOL_QUEUES) | VHOST_BIT(PROTOCOL_ACKS);

	if (controller->kind->read_config)
		features |= VHOST_BIT(PROTOCOL_CONFIG) | VHOST_BIT(PROTOCOL_BACKEND_CHANNEL);
	if (controller->kind->survives_reconnection)
		features |= VHOST_BIT(PROTOCOL_INFLIGHT);
	return features;
}

static int ignore(struct vhost_session *session, struct vhost_message *message, struct error *error)
{
	return 0;
}

static int ask_await(struct vhost_session *session, struct vhost_message *message,
		     struct error *error)
{
	return vhost_library_ask_await(&session->library, message, error);
}

static int tell_await(struct vhost_session *session, struct vhost_message *message,
		      struct error *error)
{
	return vhost_library_tell_await(&session->library, message, error);
}

/* QEMU passes on bits that it has offered by itself, and those that an earlier back end had. */
static int set_features_await(struct vhost_session *session, struct vhost_message *message,
			      struct error *error)
{
	const uint64_t other_rings = VHOST_BIT(VIRTIO_RING_F_EVENT_IDX) |
				     VHOST_BIT(VIRTIO_F_RING_PACKED) |
				     VHOST_BIT(VIRTIO_F_ACCESS_PLATFORM);

	if (message->payload.number & other_rings)
		return error_set(error, -ENOTSUP,
				 "it uses the features %#" PRIx64
				 ", which were not offered; reset the guest",
				 message->payload.number & other_rings);
	message->payload.number &= session->library.features;
	session->features = message->payload.number;
	return tell_await(session, message, error);
}

static int reset_owner(struct vhost_session *session, struct vhost_message *message,
		       struct error *error)
{
	for (unsigned int i = 0; i < VHOST_QUEUES_MAX; i++)
		session->rings[i].has_kick = false;
	return 0;
}

static bool wraps(uint64_t address, uint64_t bytes)
{
	return bytes > UINT64_MAX - address;
}

static int set_memory_await(struct vhost_session *session, struct vhost_message *message,
			    struct error *error)
{
	const struct vhost_memory_table *table = &message->payload.table;
	int rc;

	if (table->count != message->fd_count ||
	    message->header.size < offsetof(struct vhost_memory_table, regions) +
					   table->count * sizeof(*table->regions))
		return error_set(error, -EINVAL, "it has %u regions in %u bytes, with %u files",
				 table->count, message->header.size, message->fd_count);
	for (uint32_t i = 0; i < table->count; i++) {
		const struct vhost_table_entry *region = &table->regions[i];

		if (!vhost_file_holds(message->fds[i], region->file_offset, region->bytes) ||
		    wraps(region->guest_address, region->bytes) ||
		    wraps(region->front_end_address, region->bytes))
			return error_set(error, -EINVAL, "region %u does not lie within its file",
					 i);
	}
	vhost_memory_forget_await(&session->memory);
	if ((rc = tell_await(session, message, error)) ||
	    (rc = vhost_library_get_memory(&session->library, &session->memory, error)))
		return rc;
	return vhost_memory_adopt(&session->memory, session->socket.fd, error);
}

static int set_ring_size_await(struct vhost_session *session, struct vhost_message *message,
			       struct error *error)
{
	uint32_t size = message->payload.state.number;

	if (size == 0 || size > VHOST_RING_MAX || !powerof2(size))
		return error_set(error, -EINVAL,
				 "it wants a ring of %u entries; give a power of two up to %d",
				 size, VHOST_RING_MAX);
	session->rings[message->payload.state.index].size = size;
	/*
	 * For each entry the library takes memory that only its network device uses, from a small
	 * heap that all sessions share. It needs no more than the ring's start.
	 */
	message->payload.state.number = 1;
	return tell_await(session, message, error);
}

static int stop_ring_await(struct vhost_session *session, struct vhost_message *message,
			   struct error *error)
{
	session->rings[message->payload.state.index].has_kick = false;
	return ask_await(session, message, error);
}

static int enable_ring_await(struct vhost_session *session, struct vhost_message *message,
			     struct error *error)
{
	session->rings[message->payload.state.index].is_disabled = !message->payload.state.number;
	return tell_await(session, message, error);
}

/* A reactor will read or write it, and must never wait. An eventfd has no type of file. */
static int set_signal_await(struct vhost_session *session, struct vhost_message *message,
			    struct error *error)
{
	bool has_fd = !(message->payload.number & MESSAGE_HAS_NO_FD);
	struct stat file;

	if (message->fd_count != has_fd)
		return error_set(error, -EINVAL, "it has %u descriptors", message->fd_count);
	if (has_fd && (fstat(message->fds[0], &file) || file.st_mode & S_IFMT ||
		       fcntl(message->fds[0], F_SETFL, O_NONBLOCK)))
		return error_set(error, -EINVAL, "its descriptor is no eventfd");
	return tell_await(session, message, error);
}

static int set_kick_await(struct vhost_session *session, struct vhost_message *message,
			  struct error *error)
{
	if (message->payload.number & MESSAGE_HAS_NO_FD)
		return error_set(error, -ENOTSUP,
				 "it wants its ring polled for ever; give it an eventfd");
	session->rings[message->payload.number & MESSAGE_RING_MASK].has_kick = true;
	return set_signal_await(session, message, error);
}

static int set_channel(struct vhost_session *session, struct vhost_message *message,
		       struct error *error)
{
	if (message->fd_count != 1)
		return error_set(error, -EINVAL, "it has %u descriptors", message->fd_count);
	if (session->notice_fd >= 0)
		close(session->notice_fd);
	session->notice_fd = message->fds[--message->fd_count];
	return 0;
}

static int get_config(struct vhost_session *session, struct vhost_message *message,
		      struct error *error)
{
	const struct vhost_controller *controller = session->controller;
	struct vhost_config_slice *slice = &message->payload.config;
	uint8_t whole[VHOST_CONFIG_MAX_BYTES] = {0};

	if (slice->size > message->header.size - offsetof(struct vhost_config_slice, bytes) ||
	    slice->size > sizeof(whole) || slice->offset > sizeof(whole) - slice->size)
		return error_set(error, -EINVAL, "it asks for %u bytes at %u", slice->size,
				 slice->offset);
	if (!controller->kind->read_config)
		return error_set(error, -ENOTSUP, "this is a SCSI controller; use vhost-user-scsi");
	controller->kind->read_config(controller, whole);
	memcpy(slice->bytes, whole + slice->offset, slice->size);
	return 0;
}

static int get_inflight(struct vhost_session *session, struct vhost_message *message,
			struct error *error)
{
	int fd = vhost_inflight_create(&message->payload.inflight, error);

	if (fd < 0)
		return fd;
	message->fds[message->fd_count++] = fd;
	return 0;
}

static int set_inflight(struct vhost_session *session, struct vhost_message *message,
			struct error *error)
{
	if (message->fd_count != 1 || !session->controller->kind->survives_reconnection)
		return error_set(error, -EINVAL, "it has no file, or was not offered");
	return vhost_inflight_map(&session->inflight, message->fds[0], &message->payload.inflight,
				  session->socket.fd, error);
}

enum {
	ANSWERED = 1,	/* the handler leaves the answer in the message */
	CHANGES = 2,	/* no queue may run meanwhile */
	HAS_FDS = 4,	/* the handler counts them */
	RING_WORD = 8,	/* its first word is a ring's index */
	RING_BYTE = 16, /* the low byte of its number is */
};

static const struct rule {
	const char *name;
	handler *handle_await;
	uint32_t least_size;
	unsigned int traits;
} rules[] = {
#define RULE(name, ...) [MESSAGE_##name] = {#name, __VA_ARGS__}
	RULE(GET_FEATURES, ask_await, 0, ANSWERED),
	RULE(SET_FEATURES, set_features_await, 8, CHANGES),
	RULE(SET_OWNER, ignore),
	RULE(RESET_OWNER, reset_owner, 0, CHANGES),
	RULE(SET_MEM_TABLE, set_memory_await, 8, CHANGES | HAS_FDS),
	RULE(SET_VRING_NUM, set_ring_size_await, 8, CHANGES | RING_WORD),
	RULE(SET_VRING_ADDR, tell_await, 40, CHANGES | RING_WORD),
	RULE(SET_VRING_BASE, tell_await, 8, CHANGES | RING_WORD),
	RULE(GET_VRING_BASE, stop_ring_await, 8, ANSWERED | CHANGES | RING_WORD),
	RULE(SET_VRING_KICK, set_kick_await, 8, CHANGES | HAS_FDS | RING_BYTE),
	RULE(SET_VRING_CALL, set_signal_await, 8, CHANGES | HAS_FDS | RING_BYTE),
	RULE(SET_VRING_ERR, ignore, 8, HAS_FDS),
	RULE(GET_PROTOCOL_FEATURES, ask_await, 0, ANSWERED),
	RULE(SET_PROTOCOL_FEATURES, tell_await, 8, CHANGES),
	RULE(GET_QUEUE_NUM, ask_await, 0, ANSWERED),
	RULE(SET_VRING_ENABLE, enable_ring_await, 8, CHANGES | RING_WORD),
	RULE(SET_BACKEND_REQ_FD, set_channel, 0, HAS_FDS),
	RULE(GET_CONFIG, get_config, 12, ANSWERED),
	RULE(SET_CONFIG, ignore, 12), /* nothing that is offered can be set */
	RULE(GET_INFLIGHT_FD, get_inflight, 20, ANSWERED),
	RULE(SET_INFLIGHT_FD, set_inflight, 20, CHANGES | HAS_FDS),
#undef RULE
};

static int check(const struct vhost_message *message, const struct rule *rule, struct error *error)
{
	uint64_t ring = rule->traits & RING_WORD   ? message->payload.state.index
			: rule->traits & RING_BYTE ? message->payload.number & MESSAGE_RING_MASK
						   : 0;

	if (message->header.size < rule->least_size ||
	    (message->fd_count && !(rule->traits & HAS_FDS)))
		return error_set(error, -EBADMSG, "it has %u bytes and %u descriptors",
				 message->header.size, message->fd_count);
	if (ring >= VHOST_QUEUES_MAX)
		return error_set(error, -EINVAL,
				 "it is for queue %" PRIu64 "; give at most %d queues", ring,
				 VHOST_QUEUES_MAX);
	return 0;
}

static int answer(const struct vhost_session *session, struct vhost_message *message,
		  const struct rule *rule, struct error *error)
{
	if (!(rule->traits & ANSWERED)) {
		if (!(message->header.flags & MESSAGE_WANTS_ACK))
			return 0;
		vhost_message_close_fds(message);
		message->header.size = sizeof(message->payload.number);
		message->payload.number = 0;
	}
	message->header.flags = MESSAGE_VERSION | MESSAGE_IS_REPLY;

	int rc = vhost_message_send(session->socket.fd, message);
	return rc ? error_set(error, rc, "it takes no answer: %s", strerror(-rc)) : 0;
}

int vhost_session_handle_await(struct vhost_session *session, struct vhost_message *message,
			       struct error *error)
{
	uint32_t type = message->header.type;

	if (type >= ARRAY_SIZE(rules) || !rules[type].name ||
	    (message->header.flags & MESSAGE_VERSION_MASK) != MESSAGE_VERSION)
		return error_set(error, -EBADMSG, "message %u, with flags %#x, is not supported",
				 type, message->header.flags);

	const struct rule *rule = &rules[type];
	int rc = check(message, rule, error);

	if (rc == 0 && rule->traits & CHANGES)
		vhost_session_stop_queues_await(session);
	if (rc || (rc = rule->handle_await(session, message, error)) ||
	    (rc = answer(session, message, rule, error)))
		return error_prefix(error, rc, "%s: ", rule->name);
	return 0;
}
