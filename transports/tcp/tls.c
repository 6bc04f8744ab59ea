/* Between OpenSSL and the socket. Left to itself, it makes a system call or two for each record. */
#include "transports/tcp/tls.h"

#include <openssl/err.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "core/reactor.h"
#include "transports/socket/socket.h"

enum { BATCH_BYTES = 256 * KIB, PLAIN_RECORD_BYTES = SSL3_RT_MAX_PLAIN_LENGTH };
/* Linux sends about 1 KiB. OpenSSL would take, and keep, eight times this. */
enum { HANDSHAKE_BYTES_MAX = 16 * KIB };

static struct space {
	_Alignas(PAGE_BYTES) uint8_t ciphertext[BATCH_BYTES];
	uint8_t record[PLAIN_RECORD_BYTES];
} spaces[REACTORS_MAX + 1];

static size_t send_some(struct tls *tls, const uint8_t *bytes, size_t count)
{
	ssize_t sent = tls->broken ? 0 : send(tls->fd, bytes, count, MSG_NOSIGNAL);

	if (sent < 0 && !socket_is_busy())
		tls->broken = -errno;
	return (size_t)MAX(sent, 0);
}

/* Nothing is encrypted while there is a backlog, so it holds little more than one batch. */
static void send_or_keep(struct tls *tls, const uint8_t *bytes, size_t count)
{
	size_t sent = tls->backlog || count == 0 ? 0 : send_some(tls, bytes, count);

	if (sent == count || tls->broken)
		return;

	size_t end = tls->backlog_end + count - sent;
	uint8_t *backlog = end <= 2 * (size_t)BATCH_BYTES ? realloc(tls->backlog, end) : NULL;
	if (!backlog) {
		tls->broken = -ENOMEM;
		return;
	}
	memcpy(backlog + tls->backlog_end, bytes + sent, count - sent);
	tls->backlog = backlog;
	tls->backlog_end = end;
}

int tls_flush(struct tls *tls)
{
	if (LIKELY(!tls->backlog))
		return tls->broken;
	tls->backlog_start += send_some(tls, tls->backlog + tls->backlog_start,
					tls->backlog_end - tls->backlog_start);
	if (tls->backlog_start < tls->backlog_end)
		return tls->broken ? tls->broken : -EAGAIN;
	free(tls->backlog);
	tls->backlog = NULL;
	tls->backlog_start = tls->backlog_end = 0;
	return tls->broken;
}

static void send_batch(struct tls *tls)
{
	send_or_keep(tls, tls->batch.iov_base, tls->batch.iov_len);
	tls->batch.iov_len = 0;
}

static int take_output(BIO *bio, const char *bytes, int count)
{
	struct tls *tls = BIO_get_data(bio);
	struct iovec *batch = &tls->batch;

	if (batch->iov_len + (size_t)count > BATCH_BYTES)
		send_batch(tls);
	if (batch->iov_base && (size_t)count <= BATCH_BYTES) {
		memcpy((uint8_t *)batch->iov_base + batch->iov_len, bytes, (size_t)count);
		batch->iov_len += (size_t)count;
	} else {
		send_or_keep(tls, (const uint8_t *)bytes, (size_t)count);
	}
	return tls->broken ? -1 : count;
}

/* The handshake asks for no more than it needs, so what follows it stays in the socket. */
static ssize_t receive_for_handshake(struct tls *tls, char *bytes, size_t room)
{
	if (tls->handshake_bytes + room > HANDSHAKE_BYTES_MAX)
		return 0;

	ssize_t got = recv(tls->fd, bytes, room, 0);
	if (got < 0)
		return socket_is_busy() ? -1 : 0;
	tls->handshake_bytes += (size_t)got;
	return got;
}

static int give_input(BIO *bio, char *bytes, int room)
{
	struct tls *tls = BIO_get_data(bio);
	struct iovec *input = &tls->input;
	ssize_t count = (ssize_t)MIN((size_t)room, input->iov_len);

	if (count) {
		memcpy(bytes, input->iov_base, (size_t)count);
		*input = (struct iovec){(char *)input->iov_base + count,
					input->iov_len - (size_t)count};
	} else {
		count = input->iov_base ? -1 : receive_for_handshake(tls, bytes, (size_t)room);
	}
	BIO_clear_retry_flags(bio);
	if (count < 0)
		BIO_set_retry_read(bio);
	return (int)count;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
	return command == BIO_CTRL_FLUSH;
}

BIO *tls_bio_create(struct tls *tls)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static BIO_METHOD *method;

	pthread_mutex_lock(&lock);
	if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "NVMe/TCP"))) {
		BIO_meth_set_write(method, take_output);
		BIO_meth_set_read(method, give_input);
		BIO_meth_set_ctrl(method, control);
	}

	BIO *bio = method ? BIO_new(method) : NULL;
	pthread_mutex_unlock(&lock);
	if (bio) {
		BIO_set_data(bio, tls);
		BIO_set_init(bio, true);
	}
	return bio;
}

void tls_free(struct tls *tls)
{
	if (!tls)
		return;
	SSL_free(tls->ssl);
	free(tls->backlog);
	explicit_bzero(tls, sizeof(*tls));
	free(tls);
}

void tls_say_goodbye(struct tls *tls)
{
	if (!tls->backlog && !tls->broken && SSL_is_init_finished(tls->ssl) &&
	    !(SSL_get_shutdown(tls->ssl) & SSL_SENT_SHUTDOWN) && SSL_shutdown(tls->ssl) < 0)
		ERR_clear_error();
}

static ssize_t fail(int code)
{
	ERR_clear_error();
	errno = code;
	return -1;
}

static size_t decrypt(struct tls *tls, const struct iovec *into, size_t count)
{
	size_t total = 0;

	for (size_t i = 0; i < count; i++)
		for (size_t at = 0, got; at < into[i].iov_len; at += got, total += got)
			if (!SSL_read_ex(tls->ssl, (char *)into[i].iov_base + at,
					 into[i].iov_len - at, &got))
				return total;
	return total;
}

ssize_t tls_read(struct tls *tls, const struct iovec *into, size_t count)
{
	uint8_t *ciphertext = spaces[this_reactor->index].ciphertext;
	size_t room = 0;

	for (size_t i = 0; i < count; i++)
		room += into[i].iov_len;
	assert(room >= 2 * (size_t)TLS_RECORD_BYTES);
	if (UNLIKELY(SSL_get_shutdown(tls->ssl) & SSL_RECEIVED_SHUTDOWN))
		return 0;

	/* OpenSSL may hold the start of a record, whose text must fit too. */
	ssize_t got = recv(tls->fd, ciphertext, MIN(room - TLS_RECORD_BYTES, BATCH_BYTES), 0);
	if (got <= 0)
		return got;
	tls->input = (struct iovec){ciphertext, (size_t)got};

	size_t total = decrypt(tls, into, count);
	tls->input = (struct iovec){0};
	if (LIKELY(SSL_want_read(tls->ssl)))
		return total ? (ssize_t)total : (errno = EAGAIN, -1);
	if (!(SSL_get_shutdown(tls->ssl) & SSL_RECEIVED_SHUTDOWN))
		return fail(EBADMSG);
	/* So that the socket stays readable, and the next call finds the end. */
	shutdown(tls->fd, SHUT_RD);
	ERR_clear_error();
	return (ssize_t)total;
}

struct cursor {
	const struct iovec *piece;
	const struct iovec *end;
	size_t skip;
};

/* A full record, where there is as much. Short pieces are put together. */
static struct iovec next_record(struct cursor *cursor)
{
	struct iovec record = {spaces[this_reactor->index].record};

	while (cursor->piece < cursor->end && record.iov_len < PLAIN_RECORD_BYTES) {
		uint8_t *bytes = (uint8_t *)cursor->piece->iov_base + cursor->skip;
		size_t count = MIN(cursor->piece->iov_len - cursor->skip,
				   PLAIN_RECORD_BYTES - record.iov_len);

		if (count == PLAIN_RECORD_BYTES)
			record.iov_base = bytes;
		else
			memcpy((uint8_t *)record.iov_base + record.iov_len, bytes, count);
		record.iov_len += count;
		if ((cursor->skip += count) == cursor->piece->iov_len)
			*cursor = (struct cursor){cursor->piece + 1, cursor->end};
	}
	return record;
}

ssize_t tls_write(struct tls *tls, const struct iovec *pieces, size_t count)
{
	struct cursor cursor = {pieces, pieces + count};
	size_t total = 0, written;
	int rc = tls_flush(tls);

	if (rc) {
		errno = -rc;
		return -1;
	}
	tls->batch.iov_base = spaces[this_reactor->index].ciphertext;
	while (!tls->backlog && !tls->broken && cursor.piece < cursor.end) {
		const struct iovec record = next_record(&cursor);

		if (SSL_write_ex(tls->ssl, record.iov_base, record.iov_len, &written))
			total += written;
		else if (!tls->broken)
			tls->broken = -EPIPE;
	}
	send_batch(tls);
	tls->batch.iov_base = NULL;
	return tls->broken ? fail(-tls->broken) : (ssize_t)total;
}
