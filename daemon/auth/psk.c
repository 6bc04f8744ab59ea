#include "auth/psk.h"

#include <openssl/kdf.h>
#include <resolv.h>
#include <stdio.h>

enum { PREFIX_BYTES = sizeof("NVMe0R01 ") - 1, DIGEST_TEXT_BYTES = 2 * HASH_BYTES_MAX };

/* HKDF-Extract without a salt, then HKDF-Expand-Label (RFC 8446, section 7.1). */
static bool expand(enum hash hash, struct iovec key, const char *label, const char *context,
		   bool early, uint8_t *out)
{
	uint8_t info[2 * (UINT8_MAX + 2)], *at = info;
	size_t length = hash_length(hash);

	if (strlen(context) > UINT8_MAX)
		return false;
	*at++ = early ? (uint8_t)length : 0;
	*at++ = early ? 0 : (uint8_t)length;
	for (const char *const *text = (const char *[]){label, context, NULL}; *text; text++) {
		if (!early)
			*at++ = (uint8_t)strlen(*text);
		at = mempcpy(at, *text, strlen(*text));
	}

	EVP_PKEY_CTX *hkdf = EVP_PKEY_CTX_new_id(EVP_PKEY_HKDF, NULL);
	bool ok = hkdf && EVP_PKEY_derive_init(hkdf) > 0 &&
		  EVP_PKEY_CTX_set_hkdf_md(hkdf, hash_algorithm(hash)) > 0 &&
		  EVP_PKEY_CTX_set1_hkdf_key(hkdf, key.iov_base, (int)key.iov_len) > 0 &&
		  EVP_PKEY_CTX_add1_hkdf_info(hkdf, info, (int)(at - info)) > 0 &&
		  EVP_PKEY_derive(hkdf, out, &length) > 0;

	EVP_PKEY_CTX_free(hkdf);
	return ok;
}

static bool digest_of(struct iovec retained, const struct psk_name *name,
		      char text[DIGEST_TEXT_BYTES])
{
	const struct iovec parts[] = {hash_text(name->host_nqn), hash_text(" "),
				      hash_text(name->subsystem_nqn),
				      hash_text(" NVMe-over-Fabrics")};
	uint8_t digest[HASH_BYTES_MAX];

	return hash_sign(hash_of_length(retained.iov_len), retained, parts, ARRAY_SIZE(parts),
			 digest) &&
	       b64_ntop(digest, retained.iov_len, text, DIGEST_TEXT_BYTES) > 0;
}

static bool derive_from_retained(struct iovec retained, const struct psk_name *name,
				 struct psk *psk)
{
	bool has_digest = name->form != PSK_VERSION_0;
	char digest[DIGEST_TEXT_BYTES] = "", context[DIGEST_TEXT_BYTES + 16];

	if (has_digest && !digest_of(retained, name, digest))
		return false;
	psk->hash = name->hash;
	snprintf(psk->identity, sizeof(psk->identity), "NVMe%dR0%c %s %s%s%.64s", has_digest,
		 '0' + name->hash, name->host_nqn, name->subsystem_nqn, has_digest ? " " : "",
		 digest);
	snprintf(context, sizeof(context), "%02u %s", name->hash, digest);
	return expand(name->hash, retained, "tls13 nvme-tls-psk",
		      has_digest ? context : psk->identity, name->form == PSK_VERSION_1_EARLY,
		      psk->key);
}

bool psk_derive(const struct nvme_secret *secret, const struct psk_name *name, struct psk *psk)
{
	struct nvme_secret retained = *secret;
	bool ok = secret->kind == NVME_SECRET_TLS;

	if (ok && secret->hash)
		ok = expand(secret->hash, (struct iovec){(void *)secret->bytes, secret->length},
			    "tls13 HostNQN", name->host_nqn, name->form == PSK_VERSION_1_EARLY,
			    retained.bytes);
	ok = ok && derive_from_retained((struct iovec){retained.bytes, retained.length}, name, psk);
	nvme_secret_wipe(&retained);
	return ok;
}

static bool copy_nqn(char nqn[PSK_NQN_MAX + 1], const char *start, const char *end)
{
	if (end <= start || end - start > PSK_NQN_MAX)
		return false;
	*(char *)mempcpy(nqn, start, (size_t)(end - start)) = '\0';
	return true;
}

bool psk_parse_identity(struct iovec identity, struct psk_name *name)
{
	const char *text = identity.iov_base, *end = text + identity.iov_len;

	if (identity.iov_len < PREFIX_BYTES || memchr(text, '\0', identity.iov_len) ||
	    memcmp(text, "NVMe", 4) != 0 || !strchr("01", text[4]) ||
	    memcmp(text + 5, "R0", 2) != 0 || !strchr("12", text[7]) || text[8] != ' ')
		return false;
	name->form = text[4] == '0' ? PSK_VERSION_0 : PSK_VERSION_1;
	name->hash = (enum hash)(text[7] - '0');
	if (name->form == PSK_VERSION_1)
		end = memrchr(text, ' ', identity.iov_len);

	/* An NQN may have spaces of its own. */
	const char *gap = memmem(text + PREFIX_BYTES, identity.iov_len - PREFIX_BYTES, " nqn.", 5);
	return gap && copy_nqn(name->host_nqn, text + PREFIX_BYTES, gap) &&
	       copy_nqn(name->subsystem_nqn, gap + 1, end);
}

bool psk_has_identity(const struct psk *psk, struct iovec identity)
{
	return strlen(psk->identity) == identity.iov_len &&
	       CRYPTO_memcmp(psk->identity, identity.iov_base, identity.iov_len) == 0;
}

bool psk_derive_for(const struct nvme_secret *secret, struct iovec identity, struct psk *psk)
{
	struct psk_name name;

	if (!psk_parse_identity(identity, &name) || !psk_derive(secret, &name, psk))
		return false;
	if (psk_has_identity(psk, identity))
		return true;
	name.form = PSK_VERSION_1_EARLY;
	return psk_derive(secret, &name, psk) && psk_has_identity(psk, identity);
}
