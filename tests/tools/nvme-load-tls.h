/*
 * nvme-load's TLS, which is OpenSSL's. Its key is 32 times the letter k, with hash 00, and its
 * identity is of version 0, which every target knows.
 */
#pragma once

#include <errno.h>
#include <openssl/hmac.h>
#include <openssl/ssl.h>
#include <stdbool.h>
#include <string.h>

enum { TLS_DESCRIPTORS = 4096, TLS_BUFFER_BYTES = 256 << 10, TLS_KEY_BYTES = 32 };

static SSL *tls_sessions[TLS_DESCRIPTORS];
static char tls_identity[256];

static int tls_offer_key(SSL *ssl, const EVP_MD *hash, const unsigned char **identity, size_t *len,
			 SSL_SESSION **session)
{
	unsigned char key[TLS_KEY_BYTES], extracted[TLS_KEY_BYTES];
	char info[512];
	int info_len = snprintf(info, sizeof info, "%c%c\022tls13 nvme-tls-psk%c%s\1", 0,
				TLS_KEY_BYTES, (int)strlen(tls_identity), tls_identity);

	(void)hash;
	HMAC(EVP_sha256(), "", 0, memset(key, 'k', sizeof key), sizeof key, extracted, NULL);
	HMAC(EVP_sha256(), extracted, sizeof extracted, (unsigned char *)info, info_len, key, NULL);
	*identity = (unsigned char *)tls_identity, *len = strlen(tls_identity);
	return (*session = SSL_SESSION_new()) &&
	       SSL_SESSION_set1_master_key(*session, key, sizeof key) &&
	       SSL_SESSION_set_cipher(*session,
				      SSL_CIPHER_find(ssl, (unsigned char[]){0x13, 0x01})) &&
	       SSL_SESSION_set_protocol_version(*session, TLS1_3_VERSION);
}

static bool tls_start(int fd, const char *host_nqn, const char *subsystem_nqn)
{
	static SSL_CTX *context;
	BIO *output = BIO_new(BIO_f_buffer());

	context = context ? context : SSL_CTX_new(TLS_client_method());
	snprintf(tls_identity, sizeof tls_identity, "NVMe0R01 %s %s", host_nqn, subsystem_nqn);
	if (fd >= TLS_DESCRIPTORS || !output || !(tls_sessions[fd] = SSL_new(context)))
		return false;

	SSL *ssl = tls_sessions[fd];
	BIO_set_write_buffer_size(output, TLS_BUFFER_BYTES);
	SSL_set_bio(ssl, BIO_new_socket(fd, BIO_NOCLOSE),
		    BIO_push(output, BIO_new_socket(fd, BIO_NOCLOSE)));
	SSL_set_read_ahead(ssl, true);
	SSL_set_default_read_buffer_len(ssl, TLS_BUFFER_BYTES);
	SSL_set_ciphersuites(ssl, "TLS_AES_128_GCM_SHA256");
	SSL_set_psk_use_session_callback(ssl, tls_offer_key);
	return SSL_connect(ssl) == 1;
}

static bool tls_send(int fd, const void *bytes, size_t len, bool more)
{
	SSL *ssl = tls_sessions[fd];
	BIO *output = SSL_get_wbio(ssl);

	while (SSL_write(ssl, bytes, (int)len) <= 0)
		if (!BIO_should_retry(output))
			return false;
	while (!more && BIO_flush(output) <= 0)
		if (!BIO_should_retry(output))
			return false;
	return true;
}

/* As recv() with MSG_WAITALL, or on a socket that does not block with none. */
static ssize_t tls_receive(int fd, void *bytes, size_t len)
{
	size_t total = 0;

	for (size_t got; total < len &&
			 SSL_read_ex(tls_sessions[fd], (char *)bytes + total, len - total, &got);)
		total += got;
	errno = EAGAIN;
	return total || !BIO_should_retry(SSL_get_rbio(tls_sessions[fd])) ? (ssize_t)total : -1;
}
