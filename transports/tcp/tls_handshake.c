/*
 * The handshake, with an external pre-shared key and never a certificate (RFC 8446, section
 * 4.2.11).
 */
#include <openssl/err.h>
#include <pthread.h>
#include <stdlib.h>

#include "transports/tcp/tls.h"

enum { MOST_IDENTITIES = 8, TICKET_AGE_BYTES = 4 };

static const struct suite {
	const char *name;
	uint8_t id[2];
} suites[] = {
	[HASH_SHA256] = {"TLS_AES_128_GCM_SHA256", {0x13, 0x01}},
	[HASH_SHA384] = {"TLS_AES_256_GCM_SHA384", {0x13, 0x02}},
};

static SSL_SESSION *session_of(SSL *ssl, const struct psk *psk)
{
	const SSL_CIPHER *cipher = SSL_CIPHER_find(ssl, suites[psk->hash].id);
	SSL_SESSION *session = SSL_SESSION_new();

	if (session && cipher && SSL_SESSION_set_cipher(session, cipher) &&
	    SSL_SESSION_set1_master_key(session, psk->key, hash_length(psk->hash)) &&
	    SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
		return session;
	SSL_SESSION_free(session);
	return NULL;
}

static int offer_key(SSL *ssl, const EVP_MD *hash, const unsigned char **identity, size_t *length,
		     SSL_SESSION **session)
{
	const struct tls *tls = SSL_get_app_data(ssl);

	*identity = (const unsigned char *)tls->psk.identity;
	*length = strlen(tls->psk.identity);
	return (*session = session_of(ssl, &tls->psk)) != NULL;
}

static int accept_key(SSL *ssl, const unsigned char *identity, size_t length, SSL_SESSION **session)
{
	const struct tls *tls = SSL_get_app_data(ssl);

	*session = tls->psk.hash && psk_has_identity(&tls->psk,
						     (struct iovec){(void *)identity, length})
			   ? session_of(ssl, &tls->psk)
			   : NULL;
	return true;
}

static bool skip(struct iovec *rest, size_t bytes)
{
	if (rest->iov_len < bytes)
		return false;
	*rest = (struct iovec){(uint8_t *)rest->iov_base + bytes, rest->iov_len - bytes};
	return true;
}

/* Bytes that follow their length, of 16 bits. */
static bool take_vector(struct iovec *rest, struct iovec *vector)
{
	const uint8_t *length = rest->iov_base;

	if (!skip(rest, 2))
		return false;
	*vector = (struct iovec){rest->iov_base, (size_t)length[0] << NBBY | length[1]};
	return skip(rest, vector->iov_len);
}

static bool is_offered(SSL *ssl, enum hash hash)
{
	const unsigned char *ids;
	size_t bytes = SSL_client_hello_get0_ciphers(ssl, &ids);

	for (size_t at = 0; at + 1 < bytes; at += 2)
		if (memcmp(ids + at, suites[hash].id, 2) == 0)
			return true;
	return false;
}

static bool try_identity(struct tls *tls, struct iovec identity)
{
	struct nvme_secret secret;
	struct psk_name name;
	bool fits = psk_parse_identity(identity, &name) && is_offered(tls->ssl, name.hash) &&
		    tls->find_key(tls->find_context, &name, &secret) &&
		    psk_derive_for(&secret, identity, &tls->psk);

	nvme_secret_wipe(&secret);
	if (fits)
		return true;
	/* For the log. */
	tls->psk = (struct psk){HASH_NONE};
	memcpy(tls->psk.identity, identity.iov_base, MIN(identity.iov_len, PSK_IDENTITY_MAX));
	return false;
}

/* OpenSSL picks the cipher suite before it looks at any identity, so this gets in first. */
static int choose_key(SSL *ssl, int *alert, void *unused)
{
	struct tls *tls = SSL_get_app_data(ssl);
	struct iovec extension = {0}, identities = {0}, identity;

	tls->psk = (struct psk){HASH_NONE};
	if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_psk,
				      (const unsigned char **)&extension.iov_base,
				      &extension.iov_len) &&
	    take_vector(&extension, &identities))
		for (int left = MOST_IDENTITIES; left && take_vector(&identities, &identity) &&
						 skip(&identities, TICKET_AGE_BYTES);
		     left--)
			if (try_identity(tls, identity))
				return SSL_set_ciphersuites(ssl, suites[tls->psk.hash].name);
	*alert = SSL_AD_UNKNOWN_PSK_IDENTITY;
	return SSL_CLIENT_HELLO_ERROR;
}

static SSL_CTX *create_context(void)
{
	SSL_CTX *context = SSL_CTX_new(TLS_method());

	if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION)) {
		SSL_CTX_free(context);
		return NULL;
	}
	/* A ticket would outlive its key, and Linux drops a connection that is sent one. */
	SSL_CTX_set_num_tickets(context, 0);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
	SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX);
	/* No authority is trusted, so a certificate fails. */
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_client_hello_cb(context, choose_key, NULL);
	SSL_CTX_set_psk_find_session_callback(context, accept_key);
	SSL_CTX_set_psk_use_session_callback(context, offer_key);
	return context;
}

static struct tls *create(int fd)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static SSL_CTX *context;
	struct tls *tls = calloc(1, sizeof(*tls));
	BIO *bio;

	if (!tls)
		return NULL;
	pthread_mutex_lock(&lock);
	if (context || (context = create_context()))
		tls->ssl = SSL_new(context);
	pthread_mutex_unlock(&lock);
	if (!tls->ssl || !SSL_set_app_data(tls->ssl, tls) || !(bio = tls_bio_create(tls))) {
		tls_free(tls);
		return NULL;
	}
	SSL_set_bio(tls->ssl, bio, bio);
	tls->fd = fd;
	return tls;
}

struct tls *tls_accept(int fd, tls_key_finder *find_key, void *context)
{
	struct tls *tls = create(fd);

	if (!tls)
		return NULL;
	tls->find_key = find_key;
	tls->find_context = context;
	SSL_set_verify(tls->ssl, SSL_VERIFY_NONE, NULL);
	SSL_set_accept_state(tls->ssl);
	return tls;
}

struct tls *tls_connect(int fd, const struct psk *psk)
{
	struct tls *tls = create(fd);

	if (!tls || !SSL_set_ciphersuites(tls->ssl, suites[psk->hash].name)) {
		tls_free(tls);
		return NULL;
	}
	tls->psk = *psk;
	SSL_set_connect_state(tls->ssl);
	return tls;
}

static int explain(const struct tls *tls, struct error *error)
{
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	if (tls->find_key && !tls->psk.hash && *tls->psk.identity)
		return error_set(
			error, -EACCES,
			"no host's psk fits its identity \"%s\", with a cipher suite that it "
			"offers",
			tls->psk.identity);
	if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_BINDER_DOES_NOT_VERIFY)
		return error_set(error, -EACCES, "its key for \"%s\" is not the host's psk",
				 tls->psk.identity);
	/* OpenSSL has no reason of its own for a binder of the wrong length. */
	if (tls->find_key && tls->psk.hash == HASH_SHA384 &&
	    ERR_GET_REASON(ERR_peek_error()) == SSL_R_BAD_EXTENSION)
		return error_set(
			error, -EACCES,
			"its hello is malformed, as when tlshd proves a key of 48 bytes with "
			"SHA-256; give the host a psk from nvme gen-tls-key --hmac=1");
	if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_CALLBACK_FAILED)
		reason = "it names no pre-shared key";
	return error_set(error, -EACCES, "%s",
			 reason ? reason : "it closed the connection, or sent too much");
}

int tls_handshake(struct tls *tls, struct error *error)
{
	ERR_clear_error();

	bool ended = SSL_do_handshake(tls->ssl) == 1;
	if (!ended && SSL_want_read(tls->ssl) && BIO_should_retry(SSL_get_rbio(tls->ssl)) &&
	    !ERR_peek_error() && !tls->backlog)
		return -EAGAIN;

	int rc = ended && SSL_session_reused(tls->ssl) && !tls->backlog ? 0 : explain(tls, error);
	explicit_bzero(&tls->psk, sizeof(tls->psk));
	ERR_clear_error();
	return rc;
}

const char *tls_cipher_name(const struct tls *tls)
{
	return SSL_CIPHER_get_name(SSL_get_current_cipher(tls->ssl));
}
