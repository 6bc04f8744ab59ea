/* The hashes of NVMe's keys and protocols, by the numbers that all of them use. */
#pragma once

#include <openssl/evp.h>
#include <string.h>
#include <sys/uio.h>

#include "core/util.h"

enum hash { HASH_NONE, HASH_SHA256, HASH_SHA384, HASH_SHA512 };

enum { HASH_BYTES_MAX = 64 };

static inline size_t hash_length(enum hash hash)
{
	return 16 + 16 * (size_t)hash;
}

/* HASH_NONE if there is none so long. */
enum hash hash_of_length(size_t length);
const EVP_MD *hash_algorithm(enum hash hash);

static inline struct iovec hash_text(const char *text)
{
	return (struct iovec){(void *)text, strlen(text)};
}

/* The HMAC of the parts, end to end. False if OpenSSL fails. `out` may be the key. */
bool hash_sign(enum hash hash, struct iovec key, const struct iovec *parts, size_t count,
	       uint8_t *out);
