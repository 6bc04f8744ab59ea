/* What a transport supplies to the host driver, and what it may call. */
#pragma once

#include "nvme/controller.h"

/* A run of bytes in a scatter list. */
struct nvme_data {
	const struct iovec *iov;
	size_t skip;
	uint32_t bytes;
};

/* Takes the next piece, of at most `most` bytes, off data that is not empty. */
static inline struct iovec nvme_data_take(struct nvme_data *data, size_t most)
{
	while (data->skip >= data->iov->iov_len)
		data->skip -= data->iov++->iov_len;

	const struct iovec piece = {
		(char *)data->iov->iov_base + data->skip,
		MIN(MIN(data->iov->iov_len - data->skip, most), (size_t)data->bytes),
	};

	data->skip += piece.iov_len;
	data->bytes -= (uint32_t)piece.iov_len;
	return piece;
}

struct nvme_transport {
	const char *name;
	bool fabric;
	bool has_tls;

	/* On the control thread. */
	int (*normalize)(struct nvme_location *location, struct error *error);
	/* Not on a fabric: the devices that could be attached. */
	int (*list)(struct nvme_location **found, size_t *count, struct error *error);
	/* These set and free `controller->device`, which lasts through resets. */
	int (*open_await)(struct nvme_controller *controller, struct error *error);
	void (*close_await)(struct nvme_controller *controller);
	/* Not on a fabric. */
	uint32_t (*read_register)(struct nvme_controller *controller, uint32_t offset);
	void (*write_register)(struct nvme_controller *controller, uint32_t offset, uint32_t value);

	/* Sets `queue->wire`. For an I/O queue, the admin queue is running. */
	int (*connect_await)(struct nvme_queue *queue, struct error *error);
	/* Optional. The queue has stopped. Returns when the controller cannot reach its memory. */
	void (*revoke_await)(struct nvme_queue *queue);
	void (*free_wire)(struct nvme_queue *queue);

	/* On the queue's reactor. */
	void (*start)(struct nvme_queue *queue);
	/* Returns whether the data of the commands in flight is out of the controller's reach. */
	bool (*stop)(struct nvme_queue *queue);
	/*
	 * Neither completes nor faults anything. False means that there is no room until another
	 * command has ended.
	 */
	bool (*submit)(struct nvme_queue *queue, const struct nvme_command *command,
		       const struct nvme_data *data);
	void (*poll)(struct nvme_queue *queue);
};

void nvme_transport_register(const struct nvme_transport *transport);
int nvme_transport_find(const char *name, const struct nvme_transport **transport,
			struct error *error);
/* The `normalize` of a fabric that runs over IP. */
int nvme_location_normalize_ip(struct nvme_location *location, struct error *error);

/* The data that a command may carry on an I/O queue of a fabric. */
static inline uint32_t nvme_capsule_data_bytes(const struct nvme_id_ctrl *identity)
{
	uint64_t bytes = le32toh(identity->ioccsz) * UINT64_C(16);

	if (identity->icdoff || bytes < sizeof(struct nvme_command))
		return 0;
	return (uint32_t)MIN(bytes - sizeof(struct nvme_command), UINT32_MAX);
}

/* The rest is for the queue's reactor. */

static inline unsigned int nvme_slot_number(__le16 command_id)
{
	return le16toh(command_id) & NVME_SLOT_MASK;
}

static inline bool nvme_is_in_flight(const struct nvme_queue *queue, __le16 command_id)
{
	unsigned int number = nvme_slot_number(command_id);

	return number < queue->depth && queue->slots[number].request &&
	       queue->slots[number].id == le16toh(command_id);
}

static inline bool nvme_queue_is_running(const struct nvme_queue *queue)
{
	return queue->state == NVME_QUEUE_UP || queue->state == NVME_QUEUE_PRIVATE;
}

static inline bool nvme_has_succeeded(const struct nvme_completion *completion)
{
	return nvme_status_bare(le16toh(completion->status) >> 1) == NVME_OK;
}

/* Ends a command that is in flight. New ones may be submitted from inside this. */
void nvme_complete(struct nvme_queue *queue, const struct nvme_completion *completion);
/* Stops the queue, and has the controller reset. After a timeout, set `fell_silent` first. */
void nvme_queue_fault(struct nvme_queue *queue, const char *format, ...) PRINTF_LIKE(2);
