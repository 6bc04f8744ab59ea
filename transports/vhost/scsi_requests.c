/* The three kinds of queue of a SCSI controller: commands, task management and events. */
#include <endian.h>
#include <limits.h>
#include <string.h>

#include "transports/vhost/scsi.h"

/* The first byte of an address (5.6.6.1). */
enum { ADDRESS_MARK = 1 };
/* The ASC, and above it the ASCQ. */
enum { CAPACITY_HAS_CHANGED = 0x092a };

struct command_request {
	struct vhost_request request;
	struct vhost_span response;
	uint32_t data_bytes; /* the room or the data that the guest has given */
	struct iovec copy;
	struct scsi_command command;
};

struct control_request {
	struct vhost_request request;
	struct scsi_management management;
};

static struct vhost_scsi_session *session_of(const struct vhost_queue *queue)
{
	return vhost_scsi_session_of(queue->session);
}

/* NULL if there is no such target. */
static struct scsi_nexus *find_nexus(const struct vhost_queue *queue, const uint8_t address[8],
				     uint32_t *lun)
{
	uint8_t wire[8] = {0};

	if (UNLIKELY(address[0] != ADDRESS_MARK || address[1] >= VHOST_SCSI_TARGETS))
		return NULL;
	memcpy(wire, address + 2, 6);
	*lun = scsi_lun_from_wire(wire);

	struct scsi_nexus *nexus = &session_of(queue)->nexuses[address[1]];
	return scsi_unit_at(nexus->target, 0) ? nexus : NULL;
}

static struct command_request *own_of(const struct scsi_command *command)
{
	return CONTAINER_OF(command, struct command_request, command);
}

/* Of the sense data only what there is, if any, is written. */
static void respond(struct command_request *own, const struct virtio_scsi_cmd_resp *response,
		    uint32_t bytes_in)
{
	uint32_t room = own->response.bytes;
	size_t bytes = offsetof(struct virtio_scsi_cmd_resp, sense) + le32toh(response->sense_len);

	vhost_span_give(&own->response, response, MIN(room, bytes));
	vhost_request_finish(&own->request, room + bytes_in);
}

static void refuse(struct command_request *own, uint8_t reason)
{
	respond(own,
		&(struct virtio_scsi_cmd_resp){.resid = htole32(own->data_bytes),
					       .response = reason},
		0);
}

static void done(struct scsi_command *command)
{
	/* Linux tries again after a reset, and would fail the I/O after an abort. */
	static const uint8_t responses[] = {
		[SCSI_NOT_ABORTED] = VIRTIO_SCSI_S_OK,
		[SCSI_ABORTED_BY_OWNER] = VIRTIO_SCSI_S_ABORTED,
		[SCSI_ABORTED_BY_OTHER] = VIRTIO_SCSI_S_RESET,
	};
	struct command_request *own = own_of(command);
	uint32_t bytes_in = command->direction == SCSI_DATA_IN ? command->transferred : 0;
	struct virtio_scsi_cmd_resp response = {
		.resid = htole32(own->data_bytes - command->transferred),
		.status = (uint8_t)command->status,
		.response = responses[command->aborted],
	};

	if (own->request.buffer)
		vhost_span_give(&own->request.chain.in, own->request.buffer, bytes_in);
	if (UNLIKELY(command->status == SCSI_CHECK_CONDITION)) {
		scsi_write_sense(command, response.sense);
		response.sense_len = htole32(SCSI_SENSE_BYTES);
	}
	scsi_finish(command);
	respond(own, &response, bytes_in);
}

static bool may_go_direct(const struct scsi_command *command, const struct vhost_span *data)
{
	const struct scsi_unit *unit = scsi_unit_at(command->nexus->target, command->lun);

	return command->is_plain && unit && data->count <= IOV_MAX &&
	       vhost_span_suits(data, unit->claim.bdev);
}

/* Parameters are always copied, since the guest could change them after they were checked. */
static void execute(struct vhost_request *request)
{
	struct command_request *own = CONTAINER_OF(request, struct command_request, request);
	struct scsi_command *command = &own->command;
	struct vhost_span *data =
		command->direction == SCSI_DATA_IN ? &request->chain.in : &request->chain.out;

	vhost_span_trim(data, command->length);
	if (command->length == 0 || may_go_direct(command, data)) {
		command->iov = data->iov;
		command->iov_count = data->count;
	} else if (vhost_request_reserve(request, command->length)) {
		if (command->direction == SCSI_DATA_OUT)
			vhost_span_peek(data, request->buffer, command->length);
		own->copy = (struct iovec){request->buffer, command->length};
		command->iov = &own->copy;
		command->iov_count = 1;
	} else {
		return;
	}
	request->queue->turn_bytes += command->length;
	if (scsi_execute(command))
		done(command);
}

/* Each task attribute is taken for SIMPLE, as the specification allows. */
static void begin(struct command_request *own, const struct virtio_scsi_cmd_req *header)
{
	const struct vhost_chain *chain = &own->request.chain;
	struct scsi_command *command = &own->command;

	if (!(command->nexus = find_nexus(own->request.queue, header->lun, &command->lun))) {
		refuse(own, VIRTIO_SCSI_S_BAD_TARGET);
		return;
	}
	command->tag = le64toh(header->tag);
	command->room_in = chain->in.bytes;
	command->bytes_out = chain->out.bytes;
	memcpy(command->cdb, header->cdb, sizeof(command->cdb));
	if (!scsi_begin(command)) {
		done(command);
	} else if (UNLIKELY(command->is_plain && command->wanted > command->length)) {
		scsi_finish(command);
		refuse(own, VIRTIO_SCSI_S_OVERRUN);
	} else {
		execute(&own->request);
	}
}

static void start_command(struct vhost_request *request)
{
	struct command_request *own = CONTAINER_OF(request, struct command_request, request);
	struct vhost_chain *chain = &request->chain;
	struct virtio_scsi_cmd_req header;

	own->data_bytes = 0;
	if (UNLIKELY(!chain->is_sound || chain->out.bytes < sizeof(header) ||
		     chain->in.bytes < sizeof(struct virtio_scsi_cmd_resp))) {
		own->response =
			(struct vhost_span){&chain->first_in, 1,
					    (uint32_t)MIN(chain->first_in.iov_len,
							  sizeof(struct virtio_scsi_cmd_resp))};
		refuse(own, VIRTIO_SCSI_S_FAILURE);
		return;
	}
	vhost_span_take(&chain->out, &header, sizeof(header));
	own->response = vhost_span_cut(&chain->in, sizeof(struct virtio_scsi_cmd_resp));
	own->data_bytes = MAX(chain->in.bytes, chain->out.bytes);
	if (UNLIKELY(chain->in.bytes && chain->out.bytes))
		refuse(own, VIRTIO_SCSI_S_FAILURE);
	else
		begin(own, &header);
}

static void abort_commands(struct vhost_queue *queue)
{
	for (unsigned int i = 0; i < VHOST_SCSI_TARGETS; i++)
		scsi_abort_all(&session_of(queue)->nexuses[i]);
}

const struct vhost_queue_ops vhost_scsi_command_ops = {
	.request_bytes = sizeof(struct command_request),
	.takes_whole_ring = true,
	.start = start_command,
	.resume = execute,
	.abort_all = abort_commands,
};

/* As much of it as there is room for. */
static void answer(struct vhost_request *request, const void *bytes, uint32_t count)
{
	count = request->chain.is_sound ? MIN(count, request->chain.in.bytes) : 0;
	vhost_span_give(&request->chain.in, bytes, count);
	vhost_request_finish(request, count);
}

static void answer_control(struct vhost_request *request, uint8_t response)
{
	answer(request, &response, sizeof(response));
}

static void managed(struct scsi_management *management)
{
	static const uint8_t responses[] = {
		[SCSI_FUNCTION_COMPLETE] = VIRTIO_SCSI_S_OK,
		[SCSI_FUNCTION_FOUND_NO_TASK] = VIRTIO_SCSI_S_OK,
		[SCSI_FUNCTION_FOUND_NO_UNIT] = VIRTIO_SCSI_S_INCORRECT_LUN,
		[SCSI_FUNCTION_REJECTED] = VIRTIO_SCSI_S_FUNCTION_REJECTED,
	};
	bool has_found = management->answer == SCSI_FUNCTION_COMPLETE &&
			 (management->function == SCSI_QUERY_TASK ||
			  management->function == SCSI_QUERY_TASK_SET);

	answer_control(&CONTAINER_OF(management, struct control_request, management)->request,
		       has_found ? VIRTIO_SCSI_S_FUNCTION_SUCCEEDED
				 : responses[management->answer]);
}

const struct scsi_nexus_ops vhost_scsi_nexus_ops = {done, done, managed};

static void manage(struct control_request *own, const struct virtio_scsi_ctrl_tmf_req *header)
{
	static const enum scsi_function functions[] = {
		[VIRTIO_SCSI_T_TMF_ABORT_TASK] = SCSI_ABORT_TASK,
		[VIRTIO_SCSI_T_TMF_ABORT_TASK_SET] = SCSI_ABORT_TASK_SET,
		[VIRTIO_SCSI_T_TMF_CLEAR_TASK_SET] = SCSI_CLEAR_TASK_SET,
		[VIRTIO_SCSI_T_TMF_I_T_NEXUS_RESET] = SCSI_NEXUS_RESET,
		[VIRTIO_SCSI_T_TMF_LOGICAL_UNIT_RESET] = SCSI_LOGICAL_UNIT_RESET,
		[VIRTIO_SCSI_T_TMF_QUERY_TASK] = SCSI_QUERY_TASK,
		[VIRTIO_SCSI_T_TMF_QUERY_TASK_SET] = SCSI_QUERY_TASK_SET,
	};
	struct scsi_management *management = &own->management;
	uint32_t subtype = le32toh(header->subtype);

	management->nexus = find_nexus(own->request.queue, header->lun, &management->lun);
	if (!management->nexus) {
		answer_control(&own->request, VIRTIO_SCSI_S_BAD_TARGET);
	} else if (subtype >= ARRAY_SIZE(functions) || subtype == VIRTIO_SCSI_T_TMF_CLEAR_ACA) {
		answer_control(&own->request, VIRTIO_SCSI_S_FUNCTION_REJECTED);
	} else {
		management->function = functions[subtype];
		management->tag = le64toh(header->tag);
		/*
		 * The guest takes what it has offered for begun, and will not expect it to run
		 * later.
		 */
		vhost_queues_catch_up(own->request.queue->session);
		scsi_manage(management);
	}
}

static void start_control(struct vhost_request *request)
{
	struct vhost_chain *chain = &request->chain;
	struct virtio_scsi_ctrl_tmf_req header = {0};
	uint32_t bytes = chain->is_sound ? MIN(chain->out.bytes, sizeof(header)) : 0;

	vhost_span_take(&chain->out, &header, bytes);

	uint32_t type = le32toh(header.type);
	if (type == VIRTIO_SCSI_T_TMF && bytes == sizeof(header) && chain->in.bytes)
		manage(CONTAINER_OF(request, struct control_request, request), &header);
	else if (type == VIRTIO_SCSI_T_AN_QUERY || type == VIRTIO_SCSI_T_AN_SUBSCRIBE)
		/* A disk has none of these notifications, which are for optical drives. */
		answer(request, &(struct virtio_scsi_ctrl_an_resp){0},
		       sizeof(struct virtio_scsi_ctrl_an_resp));
	else
		answer_control(request, VIRTIO_SCSI_S_FAILURE);
}

const struct vhost_queue_ops vhost_scsi_control_ops = {
	.request_bytes = sizeof(struct control_request),
	.start = start_control,
};

static bool has_event(const struct vhost_queue *queue)
{
	return session_of(queue)->events;
}

/* The control thread may have taken the event back, and then the guest gets an empty one. */
static void send_event(struct vhost_request *request)
{
	static const struct {
		uint32_t type;
		uint32_t reason;
	} forms[] = {
		[VHOST_SCSI_REMOVED] = {VIRTIO_SCSI_T_TRANSPORT_RESET,
					VIRTIO_SCSI_EVT_RESET_REMOVED},
		[VHOST_SCSI_ADDED] = {VIRTIO_SCSI_T_TRANSPORT_RESET, VIRTIO_SCSI_EVT_RESET_RESCAN},
		[VHOST_SCSI_RESIZED] = {VIRTIO_SCSI_T_PARAM_CHANGE, CAPACITY_HAS_CHANGED},
	};
	_Atomic uint32_t *events = &session_of(request->queue)->events;
	struct virtio_scsi_event event = {0};
	uint32_t pending = *events;

	if (pending && request->chain.is_sound && request->chain.in.bytes >= sizeof(event)) {
		unsigned int bit = (unsigned int)__builtin_ctz(pending);

		*events &= ~(1U << bit);
		event = (struct virtio_scsi_event){htole32(forms[bit / VHOST_SCSI_TARGETS].type),
						   {ADDRESS_MARK, bit % VHOST_SCSI_TARGETS},
						   htole32(forms[bit / VHOST_SCSI_TARGETS].reason)};
	}
	answer(request, &event, sizeof(event));
}

const struct vhost_queue_ops vhost_scsi_event_ops = {
	.request_bytes = sizeof(struct vhost_request),
	.wants_request = has_event,
	.start = send_event,
};
