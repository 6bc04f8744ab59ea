/*
 * The PDUs that a host sends. An input is a byte for the stage at which it takes over, a byte of
 * options, three lengths of sends, and then PDUs as input_frame() takes them.
 */
#include <stdlib.h>

#include "tests/fuzz/served.h"

enum stage { DIALLED, GREETED, ADMIN_QUEUE, DISCOVERY_QUEUE, IO_QUEUE, STAGES };

/* The lowest two bits are the digests, and the highest two the alignment. */
enum {
	PAUSE_AFTER_EACH_PDU = 1 << 2,
	READ_NOTHING = 1 << 3, /* so the target's socket fills */
	LEAVE_AT_ONCE = 1 << 4,
};

enum { DIGESTS = PDU_HEADER_DIGEST | PDU_DATA_DIGEST, LENGTHS = 3, MOST_CUTS = 12, MOST_PDUS = 64 };

struct sender {
	struct link link;
	uint8_t options;
	uint16_t lengths[LENGTHS]; /* taken in turn; 0 for no further cut */
	unsigned int cuts;
	struct frame unsent;
};

static void pause_await(struct sender *sender)
{
	fuzz_settle_await();
	for (struct pdu pdu;
	     !(sender->options & READ_NOTHING) && link_receive(&sender->link, &pdu);)
		continue;
}

static void flush_await(struct sender *sender)
{
	struct input rest = {sender->unsent.bytes, sender->unsent.count};

	while (rest.left && sender->link.open) {
		size_t length =
			sender->cuts < MOST_CUTS ? sender->lengths[sender->cuts++ % LENGTHS] : 0;
		const struct input piece = input_take(&rest, length ? length : SIZE_MAX);

		link_send_await(&sender->link, piece.at, piece.left);
		if (rest.left)
			pause_await(sender);
	}
	sender->unsent.count = 0;
}

static void add(struct sender *sender, struct frame frame)
{
	uint8_t *bytes = realloc(sender->unsent.bytes, sender->unsent.count + frame.count);

	CHECK(bytes);
	memcpy(bytes + sender->unsent.count, frame.bytes, frame.count);
	sender->unsent = (struct frame){bytes, sender->unsent.count + frame.count};
	free(frame.bytes);
}

static void reach_await(enum stage stage, struct sender *sender, struct link *admin)
{
	struct served_host host = {stage == DISCOVERY_QUEUE ? NVME_DISCOVERY_NQN : SERVED_NQN};

	if (stage == IO_QUEUE) {
		served_greet_await(admin, 0, 0);
		CHECK(served_connect_await(admin, &host, 0) == NVME_OK);
	}
	if (stage == DIALLED)
		served_dial(&sender->link);
	else
		served_greet_await(&sender->link, sender->options & DIGESTS,
				   (uint8_t)((sender->options >> 6) * 31 / 3));
	if (stage > GREETED)
		CHECK(served_connect_await(&sender->link, &host, stage == IO_QUEUE) == NVME_OK);
}

static void run_await(struct input input)
{
	enum stage stage = input_u8(&input) % STAGES;
	struct sender sender = {.options = input_u8(&input)};
	struct link admin = {0};

	for (size_t i = 0; i < LENGTHS; i++)
		sender.lengths[i] = input_u16(&input);
	served_begin_await();
	reach_await(stage, &sender, &admin);
	for (int left = MOST_PDUS; left && input.left && sender.link.open; left--) {
		add(&sender, input_frame(&input));
		if ((sender.options & PAUSE_AFTER_EACH_PDU) && input.left) {
			flush_await(&sender);
			pause_await(&sender);
		}
	}
	flush_await(&sender);
	if (!(sender.options & LEAVE_AT_ONCE))
		pause_await(&sender);
	free(sender.unsent.bytes);
	link_close(&sender.link);
	link_close(&admin);
	served_end_await();
}

static void seed_start(enum stage stage, uint8_t options, uint16_t cut)
{
	seed_u8((uint8_t)stage);
	seed_u8(options);
	for (size_t i = 0; i < LENGTHS; i++)
		seed_u16(cut * (i * i * 8 + 1));
}

static void seed_transfer(uint8_t opcode, uint32_t nsid, uint32_t bytes, uint8_t digests)
{
	const struct nvme_command command = {opcode, .nsid = htole32(nsid),
					     .io.last_index =
						     htole16(bytes / SERVED_BLOCK_BYTES - 1)};
	bool in_capsule = opcode != nvme_cmd_read && bytes <= SERVED_CAPSULE_BYTES;
	const struct pdu pdu = served_command_pdu(command, bytes, in_capsule);

	seed_pdu(&pdu, in_capsule ? bytes : 0, digests);
}

/* The slot that Connect has left is the next to be used, and its tag is 0. */
static void seed_data(uint32_t offset, uint32_t bytes, uint8_t flags, uint8_t digests)
{
	const struct pdu pdu = {.transfer = {{PDU_HOST_DATA, flags | INPUT_PDU_FIT_LENGTH},
					     .offset = htole32(offset),
					     htole32(bytes)}};

	seed_pdu(&pdu, bytes, digests);
}

static void seed_io(uint32_t nsid, uint8_t digests, uint16_t cut)
{
	seed_start(IO_QUEUE, digests | PAUSE_AFTER_EACH_PDU, cut);
	seed_transfer(nvme_cmd_write, nsid, 8 * KIB, digests);
	seed_data(0, 4 * KIB, 0, digests);
	seed_data(4 * KIB, 4 * KIB, PDU_LAST_DATA, digests);
	seed_transfer(nvme_cmd_write, nsid, 32 * KIB, digests);
	seed_data(0, 32 * KIB, PDU_LAST_DATA, digests);
	seed_transfer(nvme_cmd_write, nsid, 4 * KIB, digests);
	seed_end();

	seed_start(IO_QUEUE, digests | (cut ? READ_NOTHING : 0), cut);
	seed_transfer(nvme_cmd_compare, nsid, 512, digests);
	for (int i = 0; i < 4; i++)
		seed_transfer(nvme_cmd_read, nsid, 128 * KIB, digests);
	seed_pdu(&(struct pdu){.header = {PDU_HOST_TERMINATE}}, 0, 0);
	seed_end();
}

static void seed_await(void)
{
	const struct nvme_command identify = {nvme_admin_identify, .cdw10 = htole32(1)};
	const struct pdu question = served_command_pdu(identify, NVME_IDENTIFY_DATA_SIZE, false);
	struct nvmf_connect_data data;
	const struct pdu connect = served_connect_pdu(&(struct served_host){SERVED_NQN}, 0, &data);

	for (int digests = 0; digests <= DIGESTS; digests++) {
		for (enum stage stage = DIALLED; stage < IO_QUEUE; stage++) {
			seed_start(stage, digests | PAUSE_AFTER_EACH_PDU, digests * 7);
			if (stage == DIALLED)
				seed_pdu(&(struct pdu){.init.digests = digests}, 0, 0);
			if (stage <= GREETED)
				seed_pdu(&connect, sizeof(data), digests);
			seed_pdu(&question, 0, digests);
			seed_end();
		}
		seed_start(IO_QUEUE, digests | PAUSE_AFTER_EACH_PDU, 0);
		seed_transfer(nvme_cmd_write, 1, 8 * KIB, digests);
		seed_data(0, 8 * KIB, INPUT_PDU_OWN_DIGESTS, digests);
		seed_end();
		seed_io(1 + digests % 2, digests, 0);
		seed_io(2 - digests % 2, digests, 100);
	}
}

FUZZ_TARGET(tcp_target, run_await, seed_await, .max_bytes = 4 * KIB, .brief_runs = 2000,
	    .start_await = served_start_await)
