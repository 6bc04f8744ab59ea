/*
 * iscsi-load: an iSCSI load generator that shares no code with the daemon. It takes nvme-load's
 * options, as far as they go, and reports as that does. It talks to 127.0.0.1 only.
 *
 *   -n IQN      the target (required)        -p PORT     default 3260
 *   -N LUN      default 0                    -t SECONDS  default 3
 *   -c COUNT    sessions, default 1          -q DEPTH    of each, default 64
 *   -o BYTES    default 4096                 -M PERCENT  of reads, default 100
 *   -a          announce with a line of JSON that set-up is over
 *   -w          as -a, then wait for SIGUSR1 before the load, and again before hanging up
 *
 * A write carries its data with it, so it may have 8 KiB at most.
 */
#include <arpa/inet.h>
#include <endian.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

enum { HEADER = 48, MOST_SESSIONS = 256, MOST_DEPTH = 1024, MOST_WRITTEN = 8192, ROOM = 1 << 20 };
enum { COMMAND = 0x01, LOGIN = 0x43, NOP_IN = 0x20, RESPONSE = 0x21, DATA_IN = 0x25 };

struct session {
	int fd;
	uint32_t cmd_sn, max_cmd_sn, stat_sn, under_way, next_tag;
	uint8_t header[HEADER];
	size_t header_bytes, to_skip;
	bool ends_command; /* the PDU that is being skipped */
};

static struct {
	const char *name;
	long port, lun, sessions, depth, bytes, reads;
	double seconds;
	bool announces, waits;
} options = {NULL, 3260, 0, 1, 64, 4096, 100, 3};

static struct session sessions[MOST_SESSIONS];
static uint8_t input[ROOM], output[MOST_DEPTH * (HEADER + MOST_WRITTEN)];
static uint64_t block_count, completed, errors;
static uint32_t block_size;

static void require(bool holds, const char *what)
{
	if (holds)
		return;
	printf("{\"failed\": \"%s\", \"errno\": %d}\n", what, errno);
	exit(EXIT_FAILURE);
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static uint32_t get(const uint8_t *at)
{
	uint32_t value;

	memcpy(&value, at, sizeof(value));
	return be32toh(value);
}

static void put(uint8_t *at, uint32_t value)
{
	memcpy(at, &(uint32_t){htobe32(value)}, sizeof(value));
}

static size_t padded_length(const uint8_t *header)
{
	return roundup(get(header + 4) & 0xffffff, 4);
}

static void send_all(const struct session *session, size_t count)
{
	require(send(session->fd, output, count, MSG_NOSIGNAL) == (ssize_t)count, "send");
}

static void note_numbers(struct session *session, const uint8_t *header, bool has_status)
{
	if (has_status)
		session->stat_sn = get(header + 24) + 1;
	session->max_cmd_sn = get(header + 32);
}

static bool has_status(const uint8_t *header)
{
	return header[0] == RESPONSE || (header[0] == DATA_IN && header[1] & 1);
}

/* Its data goes to `input`. */
static void receive_pdu(struct session *session)
{
	require(recv(session->fd, session->header, HEADER, MSG_WAITALL) == HEADER, "receive");

	size_t length = padded_length(session->header);
	require(length <= ROOM && (!length || recv(session->fd, input, length, MSG_WAITALL) ==
						      (ssize_t)length),
		"receive");
	note_numbers(session, session->header,
		     session->header[0] != DATA_IN || has_status(session->header));
}

static void log_in(struct session *session, uint32_t number)
{
	const struct sockaddr_in target = {
		AF_INET, htons((uint16_t)options.port), {htonl(INADDR_LOOPBACK)}};
	int length = snprintf(
		(char *)output + HEADER, MOST_WRITTEN,
		"InitiatorName=iqn.2026-01.org.example:load\nTargetName=%.223s\n"
		"SessionType=Normal\nHeaderDigest=None\nDataDigest=None\nImmediateData=Yes\n"
		"MaxRecvDataSegmentLength=262144\nMaxBurstLength=1048576\n"
		"FirstBurstLength=%d\n",
		options.name, MOST_WRITTEN);

	for (char *at = (char *)output + HEADER; (at = strchr(at, '\n'));)
		*at++ = '\0';
	session->fd = socket(AF_INET, SOCK_STREAM, 0);
	require(session->fd >= 0 &&
			connect(session->fd, (const struct sockaddr *)&target, sizeof(target)) == 0,
		"connect");
	setsockopt(session->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	setsockopt(session->fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){10},
		   sizeof(struct timeval));
	memset(output, 0, HEADER);
	output[0] = LOGIN;
	output[1] = 0x87; /* from the operational stage to full feature */
	put(output + 4, (uint32_t)length);
	put(output + 8, 0x80000000 | ((uint32_t)getpid() & 0xffffff));
	put(output + 12, number << 16);
	send_all(session, HEADER + padded_length(output));
	receive_pdu(session);
	require(get(session->header + 36) == 0 && session->header[1] == 0x87, "login");
}

static uint8_t *add_command(struct session *session, uint8_t *at, bool writes, uint32_t bytes)
{
	memset(at, 0, HEADER);
	at[0] = COMMAND;
	at[1] = writes ? 0xa1 : 0xc1;
	put(at + 4, writes ? bytes : 0);
	at[9] = (uint8_t)options.lun;
	put(at + 16, session->next_tag++ & INT32_MAX);
	put(at + 20, bytes);
	put(at + 24, session->cmd_sn++);
	put(at + 28, session->stat_sn);
	return at + 32;
}

/* Asked again after each unit attention. */
static void read_capacity(struct session *session)
{
	for (int tries = 0; tries < 4; tries++) {
		*add_command(session, output, false, 8) = 0x25;
		send_all(session, HEADER);
		do
			receive_pdu(session);
		while (!has_status(session->header));
		if (session->header[3] == 0) {
			block_count = get(input) + UINT64_C(1);
			block_size = get(input + 4);
			return;
		}
	}
	require(false, "read capacity");
}

static uint64_t next_random(void)
{
	static uint64_t state = 88172645463325252;

	state ^= state << 13;
	state ^= state >> 7;
	return state ^= state << 17;
}

static bool refill(struct session *session)
{
	uint32_t blocks = (uint32_t)options.bytes / block_size;
	uint8_t *at = output;

	while (session->under_way < options.depth &&
	       (int32_t)(session->max_cmd_sn - session->cmd_sn) >= 0) {
		bool writes = (long)(next_random() % 100) >= options.reads;
		uint8_t *cdb = add_command(session, at, writes, (uint32_t)options.bytes);

		cdb[0] = writes ? 0x2a : 0x28;
		put(cdb + 2, (uint32_t)(next_random() % (block_count / blocks) * blocks));
		put(cdb + 6, blocks << 8);
		at += HEADER + (writes ? options.bytes : 0);
		session->under_way++;
	}
	if (at > output)
		send_all(session, (size_t)(at - output));
	return at > output;
}

static void take_header(struct session *session)
{
	const uint8_t *header = session->header;

	require(header[0] == RESPONSE || header[0] == DATA_IN || header[0] == NOP_IN,
		"unexpected PDU");
	session->ends_command = has_status(header);
	session->to_skip = padded_length(header);
	errors += session->ends_command && (header[3] || header[1] & 6);
	note_numbers(session, header, session->ends_command);
}

static bool collect(struct session *session)
{
	ssize_t count = recv(session->fd, input, ROOM, MSG_DONTWAIT);

	require(count > 0 || (count < 0 && errno == EAGAIN), "receive");
	for (size_t at = 0, taken; (ssize_t)at < count; at += taken) {
		if (session->header_bytes < HEADER) {
			taken = MIN(HEADER - session->header_bytes, (size_t)count - at);
			memcpy(session->header + session->header_bytes, input + at, taken);
			if ((session->header_bytes += taken) < HEADER)
				continue;
			take_header(session);
		} else {
			taken = MIN(session->to_skip, (size_t)count - at);
			session->to_skip -= taken;
		}
		if (session->to_skip)
			continue;
		session->header_bytes = 0;
		session->under_way -= session->ends_command;
		completed += session->ends_command;
	}
	return count > 0;
}

static void run(void)
{
	double start = now(), time = start, busy = 0;

	for (bool any_left = true; any_left;) {
		bool goes_on = time < start + options.seconds;

		require(time < start + options.seconds + 10, "timeout");
		any_left = goes_on;
		for (struct session *session = sessions; session < sessions + options.sessions;
		     session++) {
			bool worked = collect(session);

			worked |= goes_on && refill(session);
			any_left |= session->under_way > 0;

			double before = time;
			time = now();
			busy += worked ? time - before : 0;
		}
	}
	printf("{\"ios\": %lu, \"iops\": %.0f, \"stream_iops\": 0, \"busy\": %.2f, \"errors\": "
	       "%lu}\n",
	       completed, (double)completed / (time - start), busy / (time - start), errors);
}

static void parse_options(int count, char **arguments)
{
	long *const numbers[] = {&options.port,	 &options.lun,	 &options.sessions,
				 &options.depth, &options.bytes, &options.reads};
	static const char letters[] = "pNcqoM";

	for (int letter; (letter = getopt(count, arguments, "n:t:awp:N:c:q:o:M:")) != -1;) {
		require(letter != '?', "options");
		if (strchr(letters, letter))
			*numbers[strchr(letters, letter) - letters] = strtol(optarg, NULL, 10);
		options.name = letter == 'n' ? optarg : options.name;
		options.seconds = letter == 't' ? strtod(optarg, NULL) : options.seconds;
		options.announces |= letter == 'a' || letter == 'w';
		options.waits |= letter == 'w';
	}
	require(options.name && options.sessions > 0 && options.sessions <= MOST_SESSIONS &&
			options.depth > 0 && options.depth <= MOST_DEPTH && options.bytes > 0 &&
			(options.reads >= 100 || options.bytes <= MOST_WRITTEN),
		"options");
}

int main(int count, char **arguments)
{
	sigset_t go;

	setlinebuf(stdout);
	parse_options(count, arguments);
	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	sigprocmask(SIG_BLOCK, &go, NULL);
	for (long i = 0; i < options.sessions; i++) {
		log_in(&sessions[i], (uint32_t)i);
		read_capacity(&sessions[i]);
	}
	require(block_size && options.bytes % block_size == 0 &&
			(uint64_t)options.bytes / block_size <= block_count,
		"size");
	if (options.announces)
		puts("{\"ready\": true}");
	if (options.waits)
		sigwaitinfo(&go, NULL);
	run();
	if (options.waits)
		sigwaitinfo(&go, NULL);
	return errors ? EXIT_FAILURE : EXIT_SUCCESS;
}
