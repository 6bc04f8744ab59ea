/*
 * TLS 1.3 with a pre-shared key, on a socket that does not block. It reads and writes the socket
 * once for many records. It belongs to one thread at a time.
 */
#pragma once

#include <openssl/ssl.h>

#include "auth/psk.h"

/* The most that one record takes on the wire. */
enum { TLS_RECORD_BYTES = SSL3_RT_HEADER_LENGTH + SSL3_RT_MAX_TLS13_ENCRYPTED_LENGTH };

/* The target's search for the key that an identity names. */
typedef bool tls_key_finder(void *context, const struct psk_name *name, struct nvme_secret *secret);

struct tls {
	SSL *ssl;
	int fd;
	int broken; /* a negative errno, once a send has failed */

	/* Until the handshake has ended. */
	struct psk psk;
	tls_key_finder *find_key;
	void *find_context;
	size_t handshake_bytes;

	/* During a call: ciphertext that has been received, or is gathered to be sent. */
	struct iovec input;
	struct iovec batch;

	/* Ciphertext that the socket has yet to take. */
	uint8_t *backlog;
	size_t backlog_start;
	size_t backlog_end;
};

/* tls_handshake.c. Both return NULL if memory is out. */
struct tls *tls_accept(int fd, tls_key_finder *find_key, void *context);
struct tls *tls_connect(int fd, const struct psk *psk);
/* May compute for long. -EAGAIN means: again when the socket is readable. */
int tls_handshake(struct tls *tls, struct error *error);
const char *tls_cipher_name(const struct tls *tls);

/* tls.c */
BIO *tls_bio_create(struct tls *tls);
/* Takes NULL too, and leaves the socket open. */
void tls_free(struct tls *tls);
/* Tells the peer that nothing follows, if the socket has room. */
void tls_say_goodbye(struct tls *tls);

/*
 * On a reactor, as readv() and writev() are. To read takes room for two records, and leaves no
 * whole record behind, so the socket shows when there is more. What is written may stay behind.
 */
ssize_t tls_read(struct tls *tls, const struct iovec *into, size_t count);
ssize_t tls_write(struct tls *tls, const struct iovec *pieces, size_t count);
/* Returns 0 once nothing stays behind, or -EAGAIN, or why the socket is broken. */
int tls_flush(struct tls *tls);
