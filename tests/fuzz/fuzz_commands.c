/*
 * NVMe commands, well framed, from three hosts at once. An input is a series of rows, each a struct
 * row and then its data. No opcode or flag is left out, and no command needs to be answered.
 */
#include "auth/chap_wire.h"
#include "tests/fuzz/served.h"

/* Each is connected when a row first uses it, and again if the target has closed it. */
enum queue { ADMIN_A, IO_A, ADMIN_B, IO_B, DISCOVERY, UNCONNECTED, UNPROVEN, QUEUES };

enum {
	IN_CAPSULE = 1 << 0,
	OWN_SGL = 1 << 1,    /* else it is made to fit `transfer_bytes` */
	WITH_NEXT = 1 << 2,  /* the next row is sent without a pause */
	KEEP_DATA = 1 << 3,  /* its R2T is answered only after the next row */
	THEN_LEAVE = 1 << 4, /* the host closes the connection */
	OPERATOR = 1 << 5,   /* no command: the queue's number picks one of `changes` */
};

struct __attribute__((packed)) row {
	uint8_t queue;
	uint8_t options;
	__le16 transfer_bytes;	     /* on an I/O queue, 0 stands for the command's blocks */
	__le16 given_bytes;	     /* these follow; the rest of the data is zeroes */
	struct nvme_command command; /* its ID is replaced by the row's number */
};

enum { MOST_ROWS = 48, MOST_CAPSULE_BYTES = 8 * KIB };

struct run {
	struct link links[QUEUES];
	struct served_host hosts[4];
	struct input data[MOST_ROWS];
};

static const struct {
	const char *method;
	const char *params;
} changes[] = {
	{"nvmf_subsystem_remove_ns", "{" SERVED_SUBSYSTEM ", 'nsid': 1}"},
	{"nvmf_subsystem_remove_ns", "{" SERVED_SUBSYSTEM ", 'nsid': 2}"},
	{"nvmf_subsystem_add_ns", "{" SERVED_SUBSYSTEM ", 'namespace': {'bdev_name': 'late'}}"},
	{"nvmf_subsystem_listener_set_ana_state",
	 "{" SERVED_SUBSYSTEM ", 'listen_address': " SERVED_ADDRESS
	 ", 'ana_state': 'inaccessible'}"},
	{"nvmf_subsystem_allow_any_host", "{" SERVED_SUBSYSTEM ", 'allow_any_host': false}"},
	{"nvmf_subsystem_get_controllers", "{" SERVED_SUBSYSTEM "}"},
};

static bool is_io(enum queue queue)
{
	return queue == IO_A || queue == IO_B;
}

/* Connect may fail, after what earlier rows have done. */
static struct link *obtain_await(struct run *run, enum queue queue)
{
	struct link *link = &run->links[queue];

	if (link->open)
		return link;
	if (is_io(queue))
		obtain_await(run, queue - 1);
	served_greet_await(link, queue == IO_B ? PDU_HEADER_DIGEST | PDU_DATA_DIGEST : 0, 0);
	if (queue != UNCONNECTED)
		served_connect_await(link, &run->hosts[queue / 2], is_io(queue));
	return link;
}

static void send_row_await(struct run *run, const struct row *row, uint16_t number)
{
	struct nvme_command command = row->command;
	enum nvme_direction direction = nvme_direction_of(&command);
	uint32_t bytes = le16toh(row->transfer_bytes);

	if (bytes == 0 && direction != NVME_NO_DATA && is_io(row->queue % QUEUES))
		bytes = (le16toh(command.io.last_index) + 1U) * SERVED_BLOCK_BYTES;
	command.id = htole16(number);

	bool in_capsule = (row->options & IN_CAPSULE) && bytes <= MOST_CAPSULE_BYTES;
	struct pdu pdu = served_command_pdu(command, bytes, in_capsule);
	if (row->options & OWN_SGL)
		pdu.command.command = command;
	pdu.data = run->data[number];
	link_send_pdu_await(obtain_await(run, row->queue % QUEUES), &pdu, in_capsule ? bytes : 0);
}

/* Returns whether it has sent any. */
static bool send_data_await(const struct run *run, struct link *link)
{
	bool any = false;

	for (struct pdu pdu; link_receive(link, &pdu);) {
		if (pdu.header.type != PDU_READY_TO_TRANSFER)
			continue;
		CHECK(le16toh(pdu.transfer.command_id) < MOST_ROWS);
		pdu.header = (struct pdu_header){PDU_HOST_DATA, PDU_LAST_DATA};
		pdu.data = run->data[le16toh(pdu.transfer.command_id)];
		input_take(&pdu.data, le32toh(pdu.transfer.offset));
		link_send_pdu_await(link, &pdu, le32toh(pdu.transfer.length));
		any = true;
	}
	return any;
}

static void finish_await(struct run *run)
{
	for (bool any = true; any;) {
		fuzz_settle_await();
		any = false;
		for (enum queue queue = 0; queue < QUEUES; queue++)
			any |= send_data_await(run, &run->links[queue]);
	}
}

static void run_await(struct input input)
{
	struct run run = {.hosts = {{SERVED_NQN, 0},
				    {SERVED_NQN, 1},
				    {NVME_DISCOVERY_NQN, 0},
				    {SERVED_NQN, SERVED_HOST_WITH_KEY}}};
	struct error error;
	struct row row;

	served_begin_await();
	for (uint16_t number = 0; number < MOST_ROWS && input.left; number++) {
		input_read(&input, &row, sizeof(row));
		run.data[number] = input_take(&input, le16toh(row.given_bytes));
		if (row.options & OPERATOR)
			fuzz_try_call_await(changes[row.queue % ARRAY_SIZE(changes)].method,
					    changes[row.queue % ARRAY_SIZE(changes)].params,
					    &error);
		else
			send_row_await(&run, &row, number);
		if (row.options & KEEP_DATA)
			fuzz_settle_await();
		else if (!(row.options & WITH_NEXT))
			finish_await(&run);
		if (row.options & THEN_LEAVE)
			link_close(&run.links[row.queue % QUEUES]);
	}
	for (enum queue queue = 0; queue < QUEUES; queue++)
		link_close(&run.links[queue]);
	served_end_await();
}

static void seed_row(enum queue queue, uint8_t options, struct nvme_command command,
		     uint16_t transfer_bytes, const void *data, uint16_t given_bytes)
{
	const struct row row = {queue, options, htole16(transfer_bytes), htole16(given_bytes),
				command};

	seed_bytes(&row, sizeof(row));
	seed_bytes(data, given_bytes);
}

static struct nvme_command command_of(uint8_t opcode, uint32_t nsid, uint32_t cdw10, uint32_t cdw11)
{
	return (struct nvme_command){opcode, .nsid = htole32(nsid), .cdw10 = htole32(cdw10),
				     .cdw11 = htole32(cdw11)};
}

/* Every opcode that the specifications give, so that a new command has a seed from the start. */
static void seed_opcodes(void)
{
	const struct nvme_dsm_range range = {.nlb = htole32(2)};

	for (uint8_t opcode = 0; opcode < 0x20; opcode++) {
		bool from_host = (opcode & 3) == NVME_FROM_HOST;

		seed_row(IO_A, from_host ? IN_CAPSULE : 0, command_of(opcode, 1, 0, 0), 0, "data",
			 4);
		seed_row(IO_B, 0, command_of(opcode, 2, 0, 0), 0, "data", 4);
		seed_end();
		seed_row(ADMIN_A, 0, command_of(opcode, 1, 1, 0), opcode & 3 ? 4096 : 0, NULL, 0);
		seed_end();
		if (opcode > 8)
			continue;
		seed_row(ADMIN_A, 0, command_of(nvme_admin_fabrics, opcode, 0, NVME_REG_CC),
			 opcode & 3 ? 1024 : 0, NULL, 0);
		seed_end();
	}
	seed_row(IO_A, IN_CAPSULE, command_of(nvme_cmd_dsm, 2, 0, NVME_DSMGMT_AD), sizeof(range),
		 &range, sizeof(range));
	seed_row(IO_A, 0, command_of(nvme_cmd_flush, NVME_NSID_ALL, 0, 0), 0, NULL, 0);
	seed_end();
}

static void seed_pages(void)
{
	static const uint8_t logs[] = {
		1, 2, 3, 4, 5, NVME_LOG_LID_ANA, NVME_LOG_LID_DISCOVER, NVME_LOG_LID_RESERVATION};

	for (size_t i = 0; i < ARRAY_SIZE(logs); i++) {
		seed_row(
			logs[i] == NVME_LOG_LID_DISCOVER ? DISCOVERY : ADMIN_A, 0,
			command_of(nvme_admin_get_log_page, NVME_NSID_ALL, logs[i] | 1023 << 16, 0),
			4096, NULL, 0);
		seed_row(ADMIN_A, 0, command_of(nvme_admin_identify, 1, i, 0), 4096, NULL, 0);
		seed_end();
	}
}

/* While a write waits for its data: an abort, a shutdown, a reset, and each feature. */
static void seed_interruptions(void)
{
	const uint32_t configurations[] = {1 | NVME_SET(NVME_CC_SHN_NORMAL, CC_SHN), 0, 1};
	static const uint8_t features[] = {NVME_FEAT_FID_VOLATILE_WC, NVME_FEAT_FID_NUM_QUEUES,
					   NVME_FEAT_FID_KATO,	      NVME_FEAT_FID_HOST_ID,
					   NVME_FEAT_FID_RESV_MASK,   NVME_FEAT_FID_RESV_PERSIST};
	struct nvme_command set =
		command_of(nvme_admin_fabrics, nvme_fabrics_type_property_set, 0, NVME_REG_CC);

	seed_row(IO_A, KEEP_DATA, command_of(nvme_cmd_write, 2, 0, 0), 0, NULL, 0);
	seed_row(ADMIN_A, KEEP_DATA, command_of(nvme_admin_abort_cmd, 0, 1, 0), 0, NULL, 0);
	for (size_t i = 0; i < ARRAY_SIZE(configurations); i++) {
		set.property.value = htole64(configurations[i]);
		seed_row(ADMIN_A, 0, set, 0, NULL, 0);
	}
	seed_end();
	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		seed_row(IO_A, KEEP_DATA, command_of(nvme_cmd_write, 2, 0, 0), 0, NULL, 0);
		seed_row(ADMIN_A, 0, command_of(nvme_admin_set_features, 0, features[i], 0), 0,
			 NULL, 0);
		seed_row(ADMIN_A, 0, command_of(nvme_admin_get_features, 0, features[i], 1), 16,
			 NULL, 0);
		seed_end();
	}
}

static void seed_reservation(enum queue queue, uint8_t opcode, uint32_t selector, uint64_t key,
			     uint64_t other_key)
{
	const __le64 keys[] = {htole64(key), htole64(other_key)};

	seed_row(queue, IN_CAPSULE, command_of(opcode, 2, selector, 0), sizeof(keys), keys,
		 sizeof(keys));
}

/* For each type: B fences A, whose write waits for its data, and then lets go. */
static void seed_fences(void)
{
	for (uint32_t type = NVME_RESERVATION_RTYPE_WE; type <= NVME_RESERVATION_RTYPE_EAAR;
	     type++) {
		seed_reservation(IO_A, nvme_cmd_resv_register, 0, 0, 1);
		seed_reservation(IO_B, nvme_cmd_resv_register, 0, 0, 2);
		seed_reservation(IO_A, nvme_cmd_resv_acquire, type << 8, 1, 0);
		seed_row(ADMIN_A, 0, command_of(nvme_admin_async_event, 0, 0, 0), 0, NULL, 0);
		seed_row(IO_A, KEEP_DATA, command_of(nvme_cmd_write, 2, 0, 0), 0, NULL, 0);
		seed_reservation(IO_B, nvme_cmd_resv_acquire, type << 8 | (1 + type % 2), 2, 1);
		seed_row(IO_A, 0, command_of(nvme_cmd_resv_report, 2, 63, 1), 256, NULL, 0);
		seed_row(ADMIN_A, 0,
			 command_of(nvme_admin_get_log_page, 0, NVME_LOG_LID_RESERVATION | 15 << 16,
				    0),
			 64, NULL, 0);
		seed_reservation(IO_B, nvme_cmd_resv_release, type << 8 | type % 2, 2, 0);
		seed_end();
	}
}

static void seed_copy(void)
{
	const struct nvme_copy_range ranges[] = {{.slba = htole64(100), .nlb = htole16(7)},
						 {.slba = htole64(2), .nlb = htole16(20)}};
	struct nvme_command copy = command_of(nvme_cmd_copy, 2, 8, 0);

	copy.io.last_index = htole16(ARRAY_SIZE(ranges) - 1);
	seed_row(IO_A, IN_CAPSULE, copy, sizeof(ranges), ranges, sizeof(ranges));
	seed_end();
}

/* Up to a Reply whose proof is wrong. */
static void seed_authentication(void)
{
	enum { PROTOCOL = 0xe9010100, REPLY_BYTES = sizeof(struct chap_header) + 64 };
	const struct {
		uint8_t header[CHAP_SHORT_BYTES];
		struct chap_offer offer;
	} negotiate = {{[CHAP_SHORT_BYTES - 1] = 1}, {CHAP_PROTOCOL, 0, 1, 1, {HASH_SHA256}}};
	const struct chap_header reply = {htole16(CHAP_KIND_REPLY), .hash_bytes = 32};
	const struct nvme_command receive =
		command_of(nvme_admin_fabrics, nvme_fabrics_type_auth_receive, PROTOCOL, 1024);
	struct nvme_command send = command_of(nvme_admin_fabrics, nvme_fabrics_type_auth_send,
					      PROTOCOL, sizeof(negotiate));

	seed_row(UNPROVEN, IN_CAPSULE, send, sizeof(negotiate), &negotiate, sizeof(negotiate));
	seed_row(UNPROVEN, 0, receive, 1024, NULL, 0);
	send.cdw11 = htole32(REPLY_BYTES);
	seed_row(UNPROVEN, 0, send, REPLY_BYTES, &reply, sizeof(reply));
	seed_row(UNPROVEN, 0, receive, 1024, NULL, 0);
	seed_end();
}

static void seed_await(void)
{
	struct nvme_command first = command_of(nvme_cmd_compare, 1, 0, 0), second = first;
	struct nvmf_connect_data data;
	const struct pdu connect =
		served_connect_pdu(&(struct served_host){SERVED_NQN, 0, 1}, 2, &data);

	seed_opcodes();
	seed_pages();
	seed_interruptions();
	seed_fences();
	seed_copy();
	seed_authentication();

	first.flags = 1;
	second.flags = 2;
	second.opcode = nvme_cmd_write;
	seed_row(IO_A, IN_CAPSULE | WITH_NEXT, first, 0, NULL, 0);
	seed_row(IO_A, 0, second, 0, "data", 4);
	seed_end();

	seed_row(ADMIN_A, 0, command_of(nvme_admin_set_features, 0, NVME_FEAT_FID_ASYNC_EVENT, ~0U),
		 0, NULL, 0);
	seed_row(UNCONNECTED, IN_CAPSULE, connect.command.command, sizeof(data), &data, 600);
	seed_row(ADMIN_A, 0, command_of(nvme_admin_async_event, 0, 0, 0), 0, NULL, 0);
	seed_row(IO_A, KEEP_DATA, command_of(nvme_cmd_write, 1, 0, 0), 0, NULL, 0);
	seed_row(0, OPERATOR, (struct nvme_command){0}, 0, NULL, 0);
	seed_end();
}

FUZZ_TARGET(commands, run_await, seed_await, .max_bytes = 4 * KIB, .brief_runs = 2000,
	    .start_await = served_start_await, .reactors = 2)
