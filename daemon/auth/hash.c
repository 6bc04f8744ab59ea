#include "auth/hash.h"

#include <openssl/core_names.h>

enum hash hash_of_length(size_t length)
{
	for (enum hash hash = HASH_SHA256; hash <= HASH_SHA512; hash++)
		if (hash_length(hash) == length)
			return hash;
	return HASH_NONE;
}

const EVP_MD *hash_algorithm(enum hash hash)
{
	assert(hash >= HASH_SHA256 && hash <= HASH_SHA512);
	return hash == HASH_SHA256   ? EVP_sha256()
	       : hash == HASH_SHA384 ? EVP_sha384()
				     : EVP_sha512();
}

bool hash_sign(enum hash hash, struct iovec key, const struct iovec *parts, size_t count,
	       uint8_t *out)
{
	const OSSL_PARAM parameters[] = {
		OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST,
						 (char *)EVP_MD_get0_name(hash_algorithm(hash)), 0),
		OSSL_PARAM_construct_end(),
	};
	EVP_MAC *mac = EVP_MAC_fetch(NULL, OSSL_MAC_NAME_HMAC, NULL);
	EVP_MAC_CTX *context = mac ? EVP_MAC_CTX_new(mac) : NULL;
	bool ok = context && EVP_MAC_init(context, key.iov_base, key.iov_len, parameters);

	for (size_t i = 0; ok && i < count; i++)
		ok = EVP_MAC_update(context, parts[i].iov_base, parts[i].iov_len);
	ok = ok && EVP_MAC_final(context, out, &(size_t){0}, hash_length(hash));
	EVP_MAC_CTX_free(context);
	EVP_MAC_free(mac);
	return ok;
}
