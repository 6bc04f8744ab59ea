/* PREFIX:HASH:BASE64:, where the bytes are the key and then its CRC-32. */
#include "auth/secret.h"

#include <ctype.h>
#include <endian.h>
#include <isa-l/crc.h>
#include <resolv.h>
#include <string.h>

#include "auth/hash.h"
#include "auth/private_file.h"

enum { ENCODED_BYTES_MAX = 128 };

static const struct form {
	const char *prefix;
	enum nvme_secret_kind kind;
	enum hash longest;
} forms[] = {
	{"DHHC-1:", NVME_SECRET_CHAP, HASH_SHA512},
	{"NVMeTLSkey-1:", NVME_SECRET_TLS, HASH_SHA384},
};

void nvme_secret_wipe(struct nvme_secret *secret)
{
	explicit_bzero(secret, sizeof(*secret));
}

const char *nvme_secret_kind_to_text(enum nvme_secret_kind kind)
{
	return kind == NVME_SECRET_TLS ? "a TLS key" : "a DH-HMAC-CHAP key";
}

static bool take(const char **at, const char *end, const char *prefix)
{
	size_t length = strlen(prefix);

	if ((size_t)(end - *at) < length || memcmp(*at, prefix, length) != 0)
		return false;
	*at += length;
	return true;
}

static int decode(const char *text, size_t length, struct nvme_secret *secret, struct error *error)
{
	char encoded[ENCODED_BYTES_MAX + 1] = "";
	uint8_t bytes[ENCODED_BYTES_MAX];
	uint32_t crc;
	int rc = 0;

	memcpy(encoded, text, length <= ENCODED_BYTES_MAX ? length : 0);

	int count = b64_pton(encoded, bytes, sizeof(bytes)) - (int)sizeof(crc);
	if (count < 0 || hash_of_length((size_t)count) == HASH_NONE) {
		rc = error_set(error, -EINVAL,
			       "its key is not 32, 48 or 64 bytes and a checksum, in base64; copy "
			       "it again, whole");
	} else {
		memcpy(&crc, bytes + count, sizeof(crc));
		memcpy(secret->bytes, bytes, (size_t)count);
		secret->length = (uint8_t)count;
		if (le32toh(crc) != crc32_gzip_refl(0, bytes, (uint64_t)count))
			rc = error_set(error, -EINVAL, "its key fails its checksum; copy it again");
	}
	explicit_bzero(encoded, sizeof(encoded));
	explicit_bzero(bytes, sizeof(bytes));
	return rc;
}

static int parse_fields(const struct form *form, const char *at, const char *end,
			struct nvme_secret *secret, struct error *error)
{
	if (end - at < 3 || at[0] != '0' || at[1] < '0' || at[1] > '0' + (int)form->longest ||
	    at[2] != ':')
		return error_set(error, -EINVAL, "%s must be followed by a hash from 00 to %02d",
				 form->prefix, form->longest);
	secret->hash = (uint8_t)(at[1] - '0');
	at += 3;

	const char *colon = memchr(at, ':', (size_t)(end - at));
	if (!colon)
		return error_set(error, -EINVAL,
				 "its key lacks the last colon; copy it again, whole");
	if (colon + 1 != end)
		return error_set(error, -EINVAL, "more follows its key; keep one key in each file");

	int rc = decode(at, (size_t)(colon - at), secret, error);
	if (rc)
		return rc;

	enum hash fitting = hash_of_length(secret->length);
	if (form->kind == NVME_SECRET_TLS &&
	    (fitting > form->longest || (secret->hash && secret->hash != fitting)))
		return error_set(error, -EINVAL,
				 "its key has %u bytes, and TLS takes 32 with hash 01 or 48 with "
				 "hash 02; make another with nvme gen-tls-key",
				 secret->length);
	secret->kind = form->kind;
	return 0;
}

static int parse(const char *at, const char *end, struct nvme_secret *secret, struct error *error)
{
	if (memchr(at, '\0', (size_t)(end - at)))
		return error_set(error, -EINVAL,
				 "it is binary or UTF-16; save the key as plain ASCII text");
	take(&at, end, "\xef\xbb\xbf");
	while (at < end && isspace((unsigned char)*at))
		at++;
	while (at < end && isspace((unsigned char)end[-1]))
		end--;
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		if (take(&at, end, forms[i].prefix))
			return parse_fields(&forms[i], at, end, secret, error);
	return error_set(error, -EINVAL,
			 "it %s; write to it what nvme gen-dhchap-key or gen-tls-key prints",
			 at == end ? "is empty" : "begins with neither DHHC-1: nor NVMeTLSkey-1:");
}

int nvme_secret_parse(const char *text, size_t length, struct nvme_secret *secret,
		      struct error *error)
{
	nvme_secret_wipe(secret);

	int rc = parse(text, text + length, secret, error);
	if (rc)
		nvme_secret_wipe(secret);
	return rc;
}

bool nvme_secret_is_in(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		if (strstr(text, forms[i].prefix))
			return true;
	return false;
}

int nvme_secret_read(const char *path, struct nvme_secret *secret, struct error *error)
{
	if (nvme_secret_is_in(path))
		return error_set(
			error, -EINVAL,
			"a key is given in place of a path; write it to a file, and name that");

	char text[PRIVATE_FILE_BYTES_MAX];
	ssize_t length = private_file_read(path, text, error);
	int rc = length < 0 ? (int)length : nvme_secret_parse(text, (size_t)length, secret, error);

	explicit_bzero(text, sizeof(text));
	return rc ? error_prefix(error, rc, "key file %.300s: ", path) : 0;
}
