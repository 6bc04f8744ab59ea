/*
 * What a target sends to the host driver: ICResp, the PDUs of running queues, and the content of
 * its pages. A model of a sound target answers on a loopback socket of the harness's own. An input
 * is a byte of options, and then edits to the model's answers. What discovery lists is not used.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/log.h"
#include "nvme/host.h"
#include "tests/fuzz/link.h"

#define NQN "nqn.2026-01.org.example:fuzz"

/* The lowest two bits are the digests. */
enum { DISCOVER = 1 << 2, FAIL_FAST = 1 << 3, RESET = 1 << 4, SHALLOW_QUEUE = 1 << 5 };

enum subject {
	GREETING,
	CONNECT,
	CAPABILITIES,
	VERSION,
	STATUS,
	CONTROLLER,
	MORE_OF_CONTROLLER,
	NAMESPACE_LIST,
	NAMESPACE,
	DESCRIPTORS,
	ANA_LOG,
	DISCOVERY_LOG,
	CHANGES_LOG,
	FEATURES,
	EVENT, /* gets no answer, unless an edit is for it */
	READ,
	ASKING, /* an R2T */
	WRITE,
	OTHER,
	SUBJECTS
};

enum edit_kind {
	EDIT_PAGE,
	EDIT_COMPLETION,
	EDIT_FIRST_PDU, /* before it gets its digests, as with the next */
	EDIT_RESPONSE,
	EDIT_INSERT, /* PDUs of its own go first, as input_frame() takes them */
	EDIT_CUT,    /* a pause at that offset of the first PDU */
	EDIT_SPLIT,  /* the data goes in two PDUs, or is asked for in two R2Ts */
	EDIT_OMIT,   /* an odd offset leaves out the response, and an even one the data */
	EDIT_KINDS
};

/* Its bytes follow. */
struct __attribute__((packed)) edit_head {
	uint8_t subject;
	uint8_t turns; /* bit N stands for the subject's Nth answer, modulo 8 */
	uint8_t kind;
	uint8_t count;
	__le16 offset;
};

enum { MOST_LINKS = 6, MOST_ANSWERS = 96, MOST_HANG_UPS = 2, REQUESTS = 7, SEGMENTS = 2 };

struct run {
	uint8_t options;
	struct input edits;

	/* The model's. */
	struct link links[MOST_LINKS];
	bool is_io[MOST_LINKS];
	size_t link_count;
	unsigned int turns[SUBJECTS];
	unsigned int answers;
	uint32_t configuration;
	uint32_t write_bytes[UINT8_MAX + 1]; /* by the low byte of a command's ID */

	/* The host's. */
	struct nvme_controller *controller; /* while it may be given up */
	bool ended;
};

struct answer {
	struct run *run;
	struct link *link;
	enum subject subject;
	unsigned int turn;
};

static struct nvme_location location = {.trtype = "TCP", .traddr = "127.0.0.1", .hostnqn = NQN};
static int listener;

/* Edits */

/* Takes the next of that kind which is for this answer. EDIT_KINDS stands for any. */
static bool next_edit(const struct answer *answer, struct input *edits, enum edit_kind kind,
		      size_t *offset, struct input *bytes)
{
	for (struct edit_head head; edits->left;) {
		input_read(edits, &head, sizeof(head));
		*offset = le16toh(head.offset);
		*bytes = input_take(edits, head.count);
		if (head.subject % SUBJECTS == answer->subject &&
		    (head.turns >> answer->turn % 8 & 1) &&
		    (head.kind % EDIT_KINDS == kind || kind == EDIT_KINDS))
			return true;
	}
	return false;
}

/* The offset of the first, or -1. */
static ssize_t find_edit(const struct answer *answer, enum edit_kind kind)
{
	struct input edits = answer->run->edits, bytes;
	size_t offset;

	return next_edit(answer, &edits, kind, &offset, &bytes) ? (ssize_t)offset : -1;
}

static void patch(const struct answer *answer, enum edit_kind kind, void *subject, size_t size)
{
	struct input edits = answer->run->edits, bytes;

	for (size_t offset; size && next_edit(answer, &edits, kind, &offset, &bytes);)
		memcpy((char *)subject + offset % size, bytes.at,
		       MIN(bytes.left, size - offset % size));
}

static struct answer begin_answer_await(struct run *run, struct link *link, enum subject subject)
{
	const struct answer answer = {run, link, subject, run->turns[subject]++};
	struct input edits = run->edits, bytes;

	run->answers++;
	for (size_t offset; next_edit(&answer, &edits, EDIT_INSERT, &offset, &bytes);) {
		while (bytes.left) {
			struct frame frame = input_frame(&bytes);

			link_send_await(link, frame.bytes, frame.count);
			free(frame.bytes);
		}
	}
	return answer;
}

static void send_await(const struct answer *answer, enum edit_kind kind, const struct pdu *pdu)
{
	struct frame frame = frame_build(pdu, pdu->data.left, answer->link->digests);
	ssize_t cut = kind == EDIT_FIRST_PDU ? find_edit(answer, EDIT_CUT) : -1;
	size_t first = cut < 0 ? 0 : (size_t)cut % frame.count;

	patch(answer, kind, frame.bytes, frame.count);
	frame_fix_digests(frame);
	link_send_await(answer->link, frame.bytes, first);
	if (first)
		fuzz_settle_await();
	link_send_await(answer->link, frame.bytes + first, frame.count - first);
	free(frame.bytes);
}

/* The model */

static enum subject subject_of(const struct nvme_command *command, bool is_io)
{
	static const uint8_t pages[UINT8_MAX + 1] = {
		[NVME_IDENTIFY_CNS_NS] = NAMESPACE,
		[NVME_IDENTIFY_CNS_CTRL] = CONTROLLER,
		[NVME_IDENTIFY_CNS_NS_ACTIVE_LIST] = NAMESPACE_LIST,
		[NVME_IDENTIFY_CNS_NS_DESC_LIST] = DESCRIPTORS,
		[NVME_IDENTIFY_CNS_CSI_CTRL] = MORE_OF_CONTROLLER,
	};
	static const uint8_t logs[UINT8_MAX + 1] = {
		[NVME_LOG_LID_ANA] = ANA_LOG,
		[NVME_LOG_LID_DISCOVER] = DISCOVERY_LOG,
		[NVME_LOG_LID_CHANGED_NS] = CHANGES_LOG,
	};
	uint32_t offset = le32toh(command->property.offset);
	uint8_t selector = (uint8_t)le32toh(command->cdw10);

	if (command->opcode == nvme_admin_fabrics) {
		if (command->fabrics_type != nvme_fabrics_type_property_get)
			return command->fabrics_type == nvme_fabrics_type_connect ? CONNECT : OTHER;
		return offset == NVME_REG_CAP  ? CAPABILITIES
		       : offset == NVME_REG_VS ? VERSION
					       : STATUS;
	}
	if (is_io)
		return command->opcode == nvme_cmd_read ? READ : WRITE;
	switch (command->opcode) {
	case nvme_admin_identify:
		return pages[selector] ? pages[selector] : OTHER;
	case nvme_admin_get_log_page:
		return logs[selector] ? logs[selector] : OTHER;
	case nvme_admin_async_event:
		return EVENT;
	default:
		return command->opcode == nvme_admin_set_features ? FEATURES : OTHER;
	}
}

static uint64_t result_of(const struct run *run, enum subject subject)
{
	switch (subject) {
	case CAPABILITIES:
		return 127;
	case VERSION:
		return NVME_VERSION_1_4;
	case STATUS:
		return NVME_CC_EN(run->configuration) |
		       (NVME_CC_SHN(run->configuration) ? NVME_SET(NVME_CSTS_SHST_CMPLT, CSTS_SHST)
							: 0);
	case EVENT:
		return NVME_AER_NOTICE;
	default:
		return 0x10001;
	}
}

union page {
	struct nvme_id_ctrl controller;
	struct nvme_id_ns namespace;
	__le32 words[NVME_PAGE_BYTES / 4];
	uint8_t bytes[NVME_PAGE_BYTES];
	struct nvmf_disc_log_entry entries[4]; /* the first is the log's head */
};

static void fill_page(enum subject subject, union page *page)
{
	switch (subject) {
	case CONTROLLER:
		page->controller = (struct nvme_id_ctrl){
			.cmic = NVME_CTRL_CMIC_MULTI_ANA_REPORTING,
			.mdts = 3,
			.nanagrpid = htole32(2),
			.nn = htole32(2),
			.oncs = htole16(NVME_CTRL_ONCS_DSM | NVME_CTRL_ONCS_WRITE_ZEROES),
			.ioccsz = htole32(4 + 4096 / 16),
		};
		break;
	case NAMESPACE_LIST:
	case CHANGES_LOG:
		*page = (union page){.words = {htole32(1), htole32(2)}};
		break;
	case NAMESPACE:
		page->namespace = (struct nvme_id_ns){.nsze = htole64(1024), .lbaf = {{.ds = 9}}};
		break;
	case DESCRIPTORS:
		*page = (union page){
			.bytes = {NVME_NIDT_CSI, 1, [5] = NVME_NIDT_UUID, 16, [9] = 1}};
		break;
	case ANA_LOG: /* one optimized group, with two namespaces */
		*page = (union page){
			.bytes = {[8] = 1, [16] = 1, [20] = 2, [32] = 1, [48] = 1, [52] = 2}};
		break;
	case DISCOVERY_LOG:
		page->bytes[offsetof(struct nvmf_discovery_log, numrec)] = 2;
		page->entries[1] = page->entries[2] = (struct nvmf_disc_log_entry){
			.trtype = NVMF_TRTYPE_TCP,
			.subtype = NVME_NQN_NVME,
			.trsvcid = "4420  ",
			.subnqn = NQN,
			.traddr = "0.0.0.0",
		};
		memcpy(page->entries[1].traddr, "2001:db8::1", strlen("2001:db8::1") + 1);
		break;
	default:
		break;
	}
}

static void respond_await(const struct answer *answer, __le16 command_id, enum edit_kind kind)
{
	struct pdu pdu = {.response = {{PDU_RESPONSE},
				       {htole64(result_of(answer->run, answer->subject)),
					.command_id = command_id}}};

	patch(answer, EDIT_COMPLETION, &pdu.response.completion, sizeof(pdu.response.completion));
	if (find_edit(answer, EDIT_OMIT) % 2 != 1)
		send_await(answer, kind, &pdu);
}

static uint32_t first_part_of(const struct answer *answer, uint32_t bytes)
{
	ssize_t split = find_edit(answer, EDIT_SPLIT);

	return split > 0 ? MIN((uint32_t)split, bytes) : bytes;
}

static void send_page_await(const struct answer *answer, __le16 command_id, uint32_t bytes)
{
	union page *page = calloc(1, MAX(bytes, sizeof(*page)));

	CHECK(page);
	fill_page(answer->subject, page);
	patch(answer, EDIT_PAGE, page, bytes);
	for (uint32_t at = 0, count; at < bytes && find_edit(answer, EDIT_OMIT) % 2; at += count) {
		count = at ? bytes - at : first_part_of(answer, bytes);

		const struct pdu pdu = {
			.transfer = {{PDU_TARGET_DATA, at + count == bytes ? PDU_LAST_DATA : 0},
				     command_id,
				     0,
				     htole32(at),
				     htole32(count)},
			.data = {(uint8_t *)page + at, count},
		};
		send_await(answer, at ? EDIT_RESPONSE : EDIT_FIRST_PDU, &pdu);
	}
	free(page);
}

static void go_on_writing_await(struct run *run, struct link *link, __le16 command_id,
				uint32_t done)
{
	uint32_t bytes = run->write_bytes[(uint8_t)le16toh(command_id)];
	const struct answer answer = begin_answer_await(run, link, done < bytes ? ASKING : WRITE);

	if (done >= bytes)
		respond_await(&answer, command_id, EDIT_FIRST_PDU);
	else
		send_await(
			&answer, EDIT_FIRST_PDU,
			&(struct pdu){.transfer = {{PDU_READY_TO_TRANSFER},
						   command_id,
						   0,
						   htole32(done),
						   htole32(first_part_of(&answer, bytes - done))}});
}

static void execute_await(struct run *run, size_t number, const struct nvme_command *command)
{
	enum subject subject = subject_of(command, run->is_io[number]);
	uint32_t bytes = command->sgl.type == NVME_SGL_TRANSPORT ? le32toh(command->sgl.length) : 0;

	if (subject == CONNECT)
		run->is_io[number] = command->connect.queue_id;
	if (subject == OTHER && command->opcode == nvme_admin_fabrics)
		run->configuration = (uint32_t)le64toh(command->property.value);
	if (subject == WRITE) {
		run->write_bytes[(uint8_t)le16toh(command->id)] = bytes;
		go_on_writing_await(run, &run->links[number], command->id, 0);
		return;
	}

	const struct answer answer = begin_answer_await(run, &run->links[number], subject);
	if (bytes)
		send_page_await(&answer, command->id, bytes);
	if (subject != EVENT || find_edit(&answer, EDIT_KINDS) >= 0)
		respond_await(&answer, command->id, bytes ? EDIT_RESPONSE : EDIT_FIRST_PDU);
}

static void take_pdu_await(struct run *run, size_t number, const struct pdu *pdu)
{
	struct link *link = &run->links[number];

	if (pdu->header.type == PDU_COMMAND) {
		execute_await(run, number, &pdu->command.command);
	} else if (pdu->header.type == PDU_HOST_DATA) {
		CHECK(le32toh(pdu->transfer.length) == pdu->data.left);
		if (pdu->header.flags & PDU_LAST_DATA)
			go_on_writing_await(run, link, pdu->transfer.command_id,
					    le32toh(pdu->transfer.offset) + pdu->data.left);
	} else if (pdu->header.type == PDU_INIT_REQUEST) {
		const struct answer answer = begin_answer_await(run, link, GREETING);

		link->digests = pdu->init.digests;
		send_await(&answer, EDIT_FIRST_PDU,
			   &(struct pdu){.init = {{PDU_INIT_RESPONSE},
						  .digests = link->digests,
						  .limit = htole32(8 * KIB)}});
	}
}

/* Returns whether anything has come. Beyond its limits, the model only hangs up. */
static bool serve_await(struct run *run)
{
	bool any = false;
	struct pdu pdu;

	for (int fd; (fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) {
		struct link refused = {0};

		link_open(run->link_count < MOST_LINKS ? &run->links[run->link_count++] : &refused,
			  fd);
		link_close(&refused);
	}
	for (size_t i = 0; i < run->link_count; i++) {
		while (run->answers < MOST_ANSWERS && link_receive(&run->links[i], &pdu)) {
			take_pdu_await(run, i, &pdu);
			any = true;
		}
	}
	return any;
}

/* The host */

struct errand {
	struct nvme_queue *queue;
	const struct nvme_namespace *namespace;
	bool fail_fast;
	enum nvme_op op;
	size_t bytes;
};

/* Each segment is an allocation of its own, so that data which misses it is seen. */
static void submit_await(void *argument)
{
	const struct errand *errand = argument;
	size_t block_size = errand->namespace->block_size;
	size_t bytes = roundup(errand->bytes, block_size), first = bytes / 4;
	const struct iovec iov[SEGMENTS] = {{calloc(1, first), first},
					    {calloc(1, bytes - first), bytes - first}};
	struct nvme_request request = {
		.namespace = errand->namespace,
		.iov = iov,
		.iov_count = SEGMENTS,
		.first_block = 1,
		.block_count = bytes / block_size,
		.op = errand->op,
		.fail_fast = errand->fail_fast,
	};

	CHECK(nvme_submit_await(errand->queue, &request) != NVME_PENDING);
	free(iov[0].iov_base);
	free(iov[1].iov_base);
}

static int submit_all_await(void *argument)
{
	static const struct {
		enum nvme_op op;
		size_t bytes;
	} work[REQUESTS] = {
		{NVME_READ, 512},	{NVME_READ, 40 * KIB},	    {NVME_WRITE, 512},
		{NVME_WRITE, 20 * KIB}, {NVME_DEALLOCATE, 4 * KIB}, {NVME_WRITE_ZEROES, 4 * KIB},
		{NVME_FLUSH, 512},
	};
	struct errand errands[REQUESTS];
	struct task_group group = {0};

	for (size_t i = 0; i < REQUESTS; i++) {
		errands[i] = *(const struct errand *)argument;
		errands[i].op = work[i].op;
		errands[i].bytes = work[i].bytes;
		task_group_add_await(&group, submit_await, &errands[i]);
	}
	task_group_await(&group);
	return 0;
}

static void check_namespaces(struct nvme_controller *controller)
{
	for (uint32_t id = 0; (id = nvme_namespace_next(controller, id));) {
		const struct nvme_namespace *namespace = nvme_namespace_get(controller, id);
		uint32_t block_size = namespace->block_size;

		CHECK(powerof2(block_size) && block_size >= 512 && uuid_is_set(namespace->uuid));
		CHECK(namespace->block_count && namespace->block_count <= INT64_MAX / block_size);
		nvme_namespace_put(namespace);
	}
}

static void use_controller_await(struct run *run)
{
	struct nvme_controller *controller = run->controller;
	struct errand errand = {
		.namespace = nvme_namespace_get(controller, nvme_namespace_next(controller, 0)),
		.fail_fast = run->options & FAIL_FAST,
	};
	struct error error;

	check_namespaces(controller);
	if (!errand.namespace)
		return;
	if (nvme_queue_open_await(controller, &reactors[0], run->options & SHALLOW_QUEUE ? 2 : 16,
				  &errand.queue, &error) == 0) {
		if (run->options & RESET)
			nvme_reset_await(controller, &error);
		CHECK_OK(task_run_await(&reactors[0], submit_all_await, &errand, &error), &error);
	}
	check_namespaces(controller);
	nvme_namespace_put(errand.namespace);
}

static void be_host_await(void *argument)
{
	struct run *run = argument;
	struct nvme_options options = nvme_default_options;
	struct nvme_location where = location, *found = NULL;
	struct nvme_controller *controller;
	struct error error = {"none"};
	size_t count;

	options.header_digest = run->options & PDU_HEADER_DIGEST;
	options.data_digest = run->options & PDU_DATA_DIGEST;
	options.keep_alive_ms = options.write_holdoff_ms = 0;
	options.longest_backoff_ms = 1;
	snprintf(where.subnqn, sizeof(where.subnqn), NQN);
	if (run->options & DISCOVER) {
		nvme_probe_await(&location, &options, &found, &count, &error);
		free(found);
	} else if (nvme_attach_await(&where, &options, &controller, &error) == 0) {
		run->controller = controller;
		use_controller_await(run);
		run->controller = NULL;
		nvme_detach_await(controller);
	}
	log_info("the host's last error: %s", error.text);
	run->ended = true;
}

/* When both sides wait, the model hangs up, so that no input waits for a timeout. */
static void run_await(struct input input)
{
	struct run run = {.options = input_u8(&input)};
	unsigned int hang_ups = 0;

	run.edits = input;
	CHECK(task_start(be_host_await, &run) == 0);
	while (!run.ended) {
		task_yield_await();
		if (serve_await(&run))
			continue;
		fuzz_settle_await();
		if (serve_await(&run))
			continue;
		for (size_t i = 0; i < run.link_count; i++)
			link_close(&run.links[i]);
		if (++hang_ups >= MOST_HANG_UPS && run.controller)
			nvme_give_up(run.controller);
	}
	run.answers = MOST_ANSWERS;
	serve_await(&run);
	for (size_t i = 0; i < run.link_count; i++)
		link_close(&run.links[i]);
}

/* Connections inherit both options. They end with a reset, which leaves no port waiting. */
static void start_await(void)
{
	struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
	socklen_t length = sizeof(address);

	listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	CHECK(listener >= 0);
	setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){true}, sizeof(int));
	setsockopt(listener, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0},
		   sizeof(struct linger));
	CHECK(bind(listener, (struct sockaddr *)&address, length) == 0 && listen(listener, 8) == 0);
	CHECK(getsockname(listener, (struct sockaddr *)&address, &length) == 0);
	snprintf(location.trsvcid, sizeof(location.trsvcid), "%u", ntohs(address.sin_port));
}

static void seed_edit(enum subject subject, enum edit_kind kind, size_t offset, const void *bytes,
		      uint8_t count)
{
	const struct edit_head head = {subject, 0x03, kind, count, htole16(offset)};

	seed_bytes(&head, sizeof(head));
	seed_bytes(bytes, count);
}

/* Each changes nothing yet, and shows the fuzzer where a page's fields are. */
static void seed_fields(void)
{
	static const struct {
		enum subject subject;
		uint16_t offset;
		uint8_t count;
	} fields[] = {
		{CONTROLLER, offsetof(struct nvme_id_ctrl, cmic), 2},
		{CONTROLLER, offsetof(struct nvme_id_ctrl, nanagrpid), 4},
		{CONTROLLER, offsetof(struct nvme_id_ctrl, maxcmd), 30},
		{CONTROLLER, offsetof(struct nvme_id_ctrl, ioccsz), 10},
		{MORE_OF_CONTROLLER, 0, 16},
		{NAMESPACE_LIST, 0, 12},
		{NAMESPACE, 0, 68},
		{NAMESPACE, offsetof(struct nvme_id_ns, nsattr), 40},
		{DESCRIPTORS, 0, 28},
		{ANA_LOG, 8, 48},
		{DISCOVERY_LOG, 0, 16},
		{DISCOVERY_LOG, 2 * KIB, 40},
		{DISCOVERY_LOG, 2 * KIB + offsetof(struct nvmf_disc_log_entry, subnqn), 255},
		{DISCOVERY_LOG, 2 * KIB + offsetof(struct nvmf_disc_log_entry, traddr), 255},
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		union page page = {0};

		fill_page(fields[i].subject, &page);
		seed_u8(fields[i].subject == DISCOVERY_LOG ? DISCOVER : 0);
		seed_edit(fields[i].subject, EDIT_PAGE, fields[i].offset,
			  page.bytes + fields[i].offset, fields[i].count);
		seed_end();
	}
}

static void seed_await(void)
{
	const struct pdu_terminate farewell = {{PDU_TARGET_TERMINATE, 0, 24, 0, htole32(24)}};

	seed_fields();
	for (enum subject subject = 0; subject < SUBJECTS; subject++) {
		seed_u8(subject % 4 | (subject == DISCOVERY_LOG ? DISCOVER : 0));
		seed_edit(subject, EDIT_FIRST_PDU, 20, "\0\0\0", 4);
		seed_edit(subject, EDIT_COMPLETION, 14, "\0", 2);
		seed_edit(subject, subject % 2 ? EDIT_CUT : EDIT_SPLIT, 300, NULL, 0);
		seed_end();
	}
	for (int digest = PDU_HEADER_DIGEST; digest <= PDU_DATA_DIGEST; digest++) {
		seed_u8(digest);
		seed_edit(READ, EDIT_FIRST_PDU, 1, (uint8_t[]){digest | INPUT_PDU_OWN_DIGESTS}, 1);
		seed_end();
	}
	seed_u8(RESET | SHALLOW_QUEUE);
	seed_edit(READ, EDIT_INSERT, 0, &farewell, sizeof(farewell));
	seed_end();
	seed_u8(FAIL_FAST);
	seed_edit(READ, EDIT_FIRST_PDU, 1, (uint8_t[]){PDU_LAST_DATA | PDU_SUCCESS}, 1);
	seed_edit(READ, EDIT_OMIT, 1, NULL, 0);
	seed_edit(EVENT, EDIT_COMPLETION, 0, (uint8_t[]){NVME_AER_SMART, 1, 2}, 3);
	seed_end();
}

FUZZ_TARGET(tcp_host, run_await, seed_await, .max_bytes = 2 * KIB, .brief_runs = 1000,
	    .start_await = start_await)
