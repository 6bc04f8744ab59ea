/*
 * PDUs and SCSI commands, from two initiators that have logged in. An input is a byte of terms, and
 * then PDUs: a byte of options, a byte that counts the data given, a header, and that data. The
 * rest of the data that the header states is zeroes.
 */
#include <stdlib.h>

#include "tests/fuzz/iscsi_served.h"

enum {
	HEADER_DIGEST = 1,
	DATA_DIGEST = 2,
	INITIAL_R2T = 4,
	SHORT_BURSTS = 8,
	DISCOVERY = 16,
	READ_NOTHING = 32
};
enum { SECOND = 1, IN_HASTE = 2, OWN_NUMBERS = 4, BAD_DIGEST = 8, CUT_SHIFT = 4 };
enum { MOST_PDUS = 48 };

struct initiator {
	struct link link;
	struct iscsi_parameters agreed;
	uint32_t cmd_sn;
	uint32_t stat_sn;
	uint32_t transfer_tag; /* the latest, as on the wire */
};

static void log_in(struct initiator *initiator, uint8_t options, uint8_t number)
{
	struct iscsi_terms terms = {
		.parameters = {options & HEADER_DIGEST, !!(options & DATA_DIGEST),
			       !!(options & INITIAL_R2T), true, ISCSI_MAX_SEGMENT_BYTES, 256 * KIB,
			       64 * KIB},
		.node = options & DISCOVERY ? NULL : iscsi_node_look_up(OPEN_IQN),
		.visitor = {{"iqn.host"}, .portal_tag = 1},
		.isid = {number},
		.tsih = iscsi_session_new_handle(),
	};

	if (options & SHORT_BURSTS) {
		terms.parameters.peer_segment_bytes = 513;
		terms.parameters.max_burst = 1027;
		terms.parameters.first_burst = 514;
	}
	initiator->agreed = terms.parameters;

	int fd = iscsi_served_dial(&initiator->link, &terms.visitor.peer);
	terms.visitor.local = terms.visitor.peer;
	iscsi_session_start(fd, &terms);
}

static void read_answers(struct initiator *initiator)
{
	struct iscsi_header answer;

	link_drain(&initiator->link);
	while (iscsi_served_receive(&initiator->link, &initiator->agreed, &answer)) {
		if (answer.opcode == ISCSI_READY_TO_TRANSFER ||
		    answer.opcode == ISCSI_TEXT_RESPONSE)
			initiator->transfer_tag = answer.transfer_tag;
		if (answer.opcode == ISCSI_DATA_IN && !(answer.flags & ISCSI_HAS_STATUS))
			continue;
		CHECK(be32toh(answer.stat_sn) == initiator->stat_sn);
		initiator->stat_sn += answer.opcode != ISCSI_READY_TO_TRANSFER;
	}
}

static void number(struct initiator *initiator, struct iscsi_header *header)
{
	if ((header->opcode == ISCSI_DATA_OUT || header->opcode == ISCSI_TEXT) &&
	    header->transfer_tag == 0)
		header->transfer_tag = initiator->transfer_tag;
	if (header->opcode != ISCSI_DATA_OUT && !(header->opcode & ISCSI_IMMEDIATE))
		header->cmd_sn = htobe32(initiator->cmd_sn++);
}

static uint8_t *end_segment(uint8_t *start, size_t count, bool has_digest, uint8_t options)
{
	if (has_digest)
		iscsi_digest_store(start + count,
				   iscsi_digest_add(ISCSI_DIGEST_START, start, count) ^
					   (options & BAD_DIGEST && count > 48));
	return start + count + (has_digest ? ISCSI_DIGEST_BYTES : 0);
}

static void send_pdu_await(struct initiator *initiator, uint8_t options, struct input *input)
{
	size_t given = input_u8(input);
	struct iscsi_header header;

	input_read(input, &header, sizeof(header));
	if (!(options & OWN_NUMBERS))
		number(initiator, &header);

	struct input data = input_take(input, given);
	size_t length = MIN(roundup(iscsi_data_length(&header), 4), ISCSI_MAX_SEGMENT_BYTES);
	uint8_t *wire = calloc(1, 2 * KIB + length);

	CHECK(wire);
	memcpy(wire, &header, sizeof(header));

	uint8_t *at = end_segment(wire, sizeof(header) + iscsi_extra_header_bytes(&header),
				  initiator->agreed.header_digest, options);
	input_read(&data, at, MIN(given, length));
	at = end_segment(at, length, length && initiator->agreed.data_digest, options);

	size_t bytes = (size_t)(at - wire), cut = options >> CUT_SHIFT;
	cut = cut < 8 ? bytes * cut / 8 : bytes - (cut - 7);
	link_send_await(&initiator->link, wire, cut);
	if (cut)
		fuzz_settle_await();
	link_send_await(&initiator->link, wire + cut, bytes - cut);
	free(wire);
}

static void run_await(struct input input)
{
	struct initiator initiators[2] = {0};
	uint8_t terms = input_u8(&input);

	iscsi_served_begin_await();
	log_in(&initiators[0], terms, 1);
	log_in(&initiators[1], terms & ~DISCOVERY, 2);
	for (int left = MOST_PDUS; left && input.left; left--) {
		uint8_t options = input_u8(&input);

		send_pdu_await(&initiators[options & SECOND], options, &input);
		if (options & IN_HASTE)
			continue;
		fuzz_settle_await();
		for (size_t i = terms & READ_NOTHING ? 1 : 0; i < ARRAY_SIZE(initiators); i++)
			read_answers(&initiators[i]);
	}
	link_close(&initiators[0].link);
	link_close(&initiators[1].link);
	iscsi_served_end_await();
}

static void seed_request(uint8_t options, struct iscsi_header header, const void *data,
			 size_t given)
{
	seed_u8(options);
	seed_u8((uint8_t)given);
	seed_bytes(&header, sizeof(header));
	if (given)
		seed_bytes(data, given);
}

struct command {
	uint8_t cdb[16];
	uint32_t in;
	uint32_t out;
	uint8_t data[24];
};

static void seed_command(uint8_t options, uint8_t lun, const struct command *command,
			 uint32_t immediate)
{
	struct iscsi_header header = {ISCSI_COMMAND,
				      ISCSI_FINAL | (command->out ? ISCSI_WRITES : ISCSI_READS),
				      .lengths = htobe32(immediate), .lun = {0, lun},
				      .expected_length = htobe32(command->in + command->out)};

	memcpy(header.cdb, command->cdb, sizeof(header.cdb));
	seed_request(options, header, command->data, immediate ? sizeof(command->data) : 0);
}

/* Clears each initiator's first unit attention. */
static void seed_start(uint8_t terms, uint8_t lun)
{
	seed_u8(terms);
	seed_command(IN_HASTE, lun, &(struct command){0}, 0);
	seed_command(SECOND, lun, &(struct command){0}, 0);
}

static void seed_commands(void)
{
	static const struct command commands[] = {
		{{0x03, [4] = 18}, 18},
		{{0x08, 0, 0, 1, 2}, 700},
		{{0x12, 1, 0x83, 1}, 256},
		{{0x12, [4] = 96}, 96},
		{{0x15, 0x10, [4] = 16}, 0, 16, {[4] = 0x01, 10}},
		{{0x16}},
		{{0x1b}},
		{{0x2e, 2, [8] = 1}, 0, 512, {1}},
		{{0x2f, [7] = 1}},
		{{0x35}},
		{{0x41, [7] = 1, 9}, 0, 512, {1}},
		{{0x42, [8] = 24}, 0, 24, {0, 22, 0, 16, [19] = 8}},
		{{0x5a, 0x10, 0x3f, [8] = 255}, 255},
		{{0x89, [13] = 1}, 0, 1024},
		{{0x93, 0x08, [13] = 8}, 0, 512},
		{{0x9e, 0x10, [13] = 32}, 32},
		{{0xa0, [9] = 64}, 64},
		{{0xa3, 0x0c, 0x80, [8] = 8}, 2048},
	};

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		seed_start(i % 4, i % 2);
		seed_command(0, i % 2, &commands[i], commands[i].out);
		seed_command(SECOND, i % 2, &commands[i], commands[i].out);
		seed_end();
	}
}

static void seed_reservations(void)
{
	seed_start(0, 1);
	seed_command(0, 1, &(struct command){{0x5f, 0, [8] = 24}, 0, 24, {[15] = 1}}, 24);
	seed_command(SECOND, 1, &(struct command){{0x5f, 6, [8] = 24}, 0, 24, {[15] = 2}}, 24);
	seed_command(0, 1, &(struct command){{0x5f, 1, 5, [8] = 24}, 0, 24, {[7] = 1}}, 24);
	seed_command(0, 1, &(struct command){{0x5e, 3, [7] = 1}, 256}, 0);
	seed_command(0, 1, &(struct command){{0x2a, [8] = 1}, 0, 512}, 0);
	seed_command(SECOND, 1,
		     &(struct command){{0x5f, 5, 3, [8] = 24}, 0, 24, {[7] = 2, [15] = 1}}, 24);
	seed_end();
}

static void seed_transfers(uint8_t terms, uint8_t function)
{
	uint8_t lun = function % 2, cut = (uint8_t)(function * 2 << CUT_SHIFT);

	seed_start(terms, lun);
	seed_command(cut, lun, &(struct command){{0x2a, [8] = 2}, 0, 1024}, 500);
	seed_request(cut,
		     (struct iscsi_header){ISCSI_DATA_OUT, ISCSI_FINAL, .lengths = htobe32(524),
					   .offset = htobe32(500)},
		     NULL, 0);
	seed_command(SECOND, lun, &(struct command){{0x2a, [8] = 2}, 0, 1024}, 0);
	for (int i = 0; i < 3; i++)
		seed_command(IN_HASTE, lun, &(struct command){{0x28, [7] = 2}, 256 * KIB}, 0);
	seed_request(0,
		     (struct iscsi_header){ISCSI_IMMEDIATE | ISCSI_MANAGEMENT,
					   ISCSI_FINAL | function, .lun = {0, lun}},
		     NULL, 0);
	seed_request(0, (struct iscsi_header){ISCSI_NOP_OUT, ISCSI_FINAL, .lengths = htobe32(5)},
		     NULL, 0);
	seed_request(0, (struct iscsi_header){ISCSI_LOGOUT, ISCSI_FINAL}, NULL, 0);
	seed_end();
}

static void seed_await(void)
{
	static const char question[] = "SendTargets=All\0X=y";

	seed_commands();
	seed_reservations();
	for (uint8_t function = 1; function <= 7; function++)
		seed_transfers((function * 37) & ~DISCOVERY, function);
	seed_u8(DISCOVERY | SHORT_BURSTS);
	seed_request(0,
		     (struct iscsi_header){ISCSI_TEXT, ISCSI_FINAL,
					   .lengths = htobe32(sizeof(question)),
					   .transfer_tag = ISCSI_NO_TAG},
		     question, sizeof(question));
	seed_request(0, (struct iscsi_header){ISCSI_TEXT, ISCSI_FINAL}, NULL, 0);
	seed_end();
}

FUZZ_TARGET(iscsi_session, run_await, seed_await, .max_bytes = 2 * KIB, .brief_runs = 1000,
	    .start_await = iscsi_served_start_await)
