/*
 * TLS on a socket pair. An input is a stage, the size of each send, and then what the peer sends:
 * in place of its handshake, or after a real one and some real records.
 */
#include <sys/socket.h>
#include <unistd.h>

#include "tests/fuzz/harness.h"
#include "transports/tcp/tls.h"

enum stage { AS_HOST, AS_TARGET, AFTER_HANDSHAKE, STAGES };

static const struct nvme_secret good_secret = {NVME_SECRET_TLS, HASH_SHA256, 32, {1}};
static const struct psk_name good_name = {
	PSK_VERSION_1, HASH_SHA256, "nqn.2026-01.org.example:host", "nqn.2026-01.org.example:fuzz"};

struct pair {
	struct tls *host;
	struct tls *target;
};

static bool find_key(void *unused, const struct psk_name *name, struct nvme_secret *secret)
{
	*secret = good_secret;
	return strcmp(name->host_nqn, good_name.host_nqn) == 0;
}

static struct pair pair_open(enum psk_form form)
{
	struct psk_name name = good_name;
	struct psk psk;
	int ends[2];

	name.form = form;
	CHECK(psk_derive(&good_secret, &name, &psk));
	CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);

	struct pair pair = {tls_connect(ends[0], &psk), tls_accept(ends[1], find_key, NULL)};
	CHECK(pair.host && pair.target);
	return pair;
}

static void pair_close(struct pair pair)
{
	close(pair.host->fd);
	close(pair.target->fd);
	tls_free(pair.host);
	tls_free(pair.target);
}

static void send_piece(const struct tls *from, struct input *input, size_t step)
{
	struct input piece = input_take(input, step);

	CHECK(send(from->fd, piece.at, piece.left, MSG_NOSIGNAL) == (ssize_t)piece.left);
}

/* No input holds the secret of this exchange, so none may pass. */
static void forge_handshake(const struct tls *from, struct tls *to, struct input input, size_t step)
{
	struct error error;
	int rc = tls_handshake(to, &error);

	while (rc == -EAGAIN && input.left) {
		send_piece(from, &input, step);
		rc = tls_handshake(to, &error);
	}
	CHECK(rc != 0);
}

/* The input is sent once as text, which must arrive whole, and once bare, which must give none. */
static void forge_records(struct pair pair, struct input input, size_t step)
{
	static uint8_t text[2 * TLS_RECORD_BYTES];
	const struct iovec room = {text, sizeof(text)}, sent = {(void *)input.at, input.left};
	struct error error;

	CHECK(tls_handshake(pair.host, &error) == -EAGAIN);
	CHECK(tls_handshake(pair.target, &error) == -EAGAIN);
	CHECK_OK(tls_handshake(pair.host, &error), &error);
	CHECK_OK(tls_handshake(pair.target, &error), &error);
	if (!input.left)
		return;
	CHECK(tls_write(pair.host, &sent, 1) == (ssize_t)input.left);
	CHECK(tls_read(pair.target, &room, 1) == (ssize_t)input.left);
	CHECK(memcmp(text, input.at, input.left) == 0);

	ssize_t got;
	do {
		send_piece(pair.host, &input, step);
		got = tls_read(pair.target, &room, 1);
		CHECK(got <= 0);
	} while (got < 0 && errno == EAGAIN && input.left);
}

static void run_await(struct input input)
{
	enum stage stage = input_u8(&input) % STAGES;
	size_t step = input_u16(&input) + 1U;
	struct pair pair = pair_open(PSK_VERSION_1);

	if (stage == AS_HOST)
		forge_handshake(pair.host, pair.target, input, step);
	else if (stage == AS_TARGET)
		forge_handshake(pair.target, pair.host, input, step);
	else
		forge_records(pair, input, step);
	pair_close(pair);
}

/* Leaves them in the socket. */
static void seed_what_came(enum stage stage, const struct tls *to)
{
	uint8_t bytes[2 * KIB];
	ssize_t count = recv(to->fd, bytes, sizeof(bytes), MSG_PEEK);

	CHECK(count > 0);
	seed_u8(stage);
	seed_u16(100);
	seed_bytes(bytes, (size_t)count);
	seed_end();
}

static void seed_await(void)
{
	struct error error;

	for (enum psk_form form = 0; form < PSK_FORM_COUNT; form++) {
		struct pair pair = pair_open(form);

		CHECK(tls_handshake(pair.host, &error) == -EAGAIN);
		seed_what_came(AS_HOST, pair.target);
		CHECK(tls_handshake(pair.target, &error) == -EAGAIN);
		seed_what_came(AS_TARGET, pair.host);
		CHECK_OK(tls_handshake(pair.host, &error), &error);
		seed_what_came(AFTER_HANDSHAKE, pair.target);
		pair_close(pair);
	}
}

FUZZ_TARGET(tls, run_await, seed_await, .max_bytes = 4 * KIB, .brief_runs = 2000)
