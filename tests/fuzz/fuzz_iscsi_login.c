/*
 * An initiator's login. An input is requests: a byte for where each is cut, a header, and text up
 * to a newline, which gives the header its length unless that is set.
 */
#include "tests/fuzz/iscsi_served.h"
#include "transports/iscsi/login.h"

#define INTRODUCTION(target) "InitiatorName=iqn.host TargetName=" target " "

static void check_guard(void)
{
	struct api_iscsi_connection_list sessions = {0};
	struct arena arena = {0};

	iscsi_sessions_report(&arena, &sessions);
	for (size_t i = 0; i < sessions.count; i++)
		CHECK(strcmp(sessions.items[i].target_node_name, GUARDED_IQN) != 0);
	arena_free(&arena);
}

static void send_request_await(struct link *link, struct input *input)
{
	uint8_t wire[sizeof(struct iscsi_header) + 4 * KIB + 4] = {0};
	size_t cut = input_u8(input);
	struct iscsi_header header;

	input_read(input, &header, sizeof(header));

	const uint8_t *end = memchr(input->at, '\n', input->left);
	size_t length = MIN(end ? (size_t)(end - input->at) : input->left, 4 * KIB);
	size_t bytes = sizeof(header) + roundup(length, 4);

	header.lengths = header.lengths ? header.lengths : htobe32((uint32_t)length);
	input_read(input, mempcpy(wire, &header, sizeof(header)), length);
	input_u8(input);
	cut = MIN(cut, bytes);
	link_send_await(link, wire, cut);
	fuzz_settle_await();
	link_send_await(link, wire + cut, bytes - cut);
	fuzz_settle_await();
}

static void run_await(struct input input)
{
	const struct iscsi_parameters plain = {0};
	struct sockaddr_storage peer;
	struct iscsi_header answer;
	struct link link = {0};
	bool is_in = false;

	iscsi_served_begin_await();
	iscsi_login_start(iscsi_served_dial(&link, &peer), 1, &peer);
	while (input.left && link.open && !is_in) {
		send_request_await(&link, &input);
		link_drain(&link);
		while (!is_in && iscsi_served_receive(&link, &plain, &answer)) {
			CHECK(answer.opcode == ISCSI_LOGIN_RESPONSE);
			CHECK(iscsi_data_length(&answer) <= ISCSI_DEFAULT_SEGMENT_BYTES);
			is_in = (answer.flags & 0x83) == 0x83;
		}
	}
	check_guard();
	link_close(&link);
	iscsi_served_end_await();
}

static void seed_request(uint8_t flags, const char *pairs)
{
	const struct iscsi_header header = {ISCSI_IMMEDIATE | ISCSI_LOGIN, flags};

	seed_u8(flags & 0x44);
	seed_bytes(&header, sizeof(header));
	for (const char *at = pairs; *at; at++)
		seed_u8(*at == ' ' ? 0 : (uint8_t)*at);
	seed_u8('\n');
}

static void seed_await(void)
{
	seed_request(0x81, INTRODUCTION(OPEN_IQN) "AuthMethod=CHAP,None ");
	seed_request(0x44, "HeaderDigest=CRC32C,None DataDigest=None InitialR2T=No MaxBurst");
	seed_request(0x87,
		     "Length=0x10000 FirstBurstLength=512 ImmediateData=Yes IFMarker=No X-a=b ");
	seed_end();
	seed_request(0x87,
		     "InitiatorName=iqn.host SessionType=Discovery MaxRecvDataSegmentLength=512 ");
	seed_end();
	seed_request(0x81, INTRODUCTION(GUARDED_IQN) "SessionType=Normal AuthMethod=None,CHAP ");
	seed_request(0x00, "CHAP_A=7,5 ");
	seed_request(0x81, "CHAP_N=" SERVED_USER " CHAP_R=0x0123 CHAP_I=1 CHAP_C=0bAAAA ");
	seed_request(0x87, "");
	seed_end();
}

FUZZ_TARGET(iscsi_login, run_await, seed_await, .max_bytes = 4 * KIB, .brief_runs = 2000,
	    .start_await = iscsi_served_start_await)
