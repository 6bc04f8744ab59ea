/* An input is read as a key's file, and as the identity of a pre-shared key. */
#include <stdlib.h>

#include "auth/psk.h"
#include "tests/fuzz/harness.h"

static const struct psk_name good_name = {
	PSK_VERSION_1, HASH_SHA256, "nqn.2026-01.org.example:host", "nqn.2026-01.org.example:fuzz"};
static const struct nvme_secret good_secret = {NVME_SECRET_TLS, HASH_SHA256, 32, {1}};

static void try_key(struct input input)
{
	struct nvme_secret secret;
	struct error error;
	struct psk psk;

	if (nvme_secret_parse((const char *)input.at, input.left, &secret, &error)) {
		CHECK(secret.kind == NVME_SECRET_NONE);
		return;
	}
	CHECK(hash_of_length(secret.length) != HASH_NONE && secret.hash <= HASH_SHA512);
	CHECK(secret.kind == NVME_SECRET_CHAP || psk_derive(&secret, &good_name, &psk));

	char *text = input_text(&input);
	CHECK(nvme_secret_is_in(text));
	free(text);
}

static void try_identity(struct input input)
{
	const struct iovec identity = {(void *)input.at, input.left};
	struct psk_name name;
	struct psk psk;

	if (!psk_parse_identity(identity, &name))
		return;
	CHECK(name.hash == HASH_SHA256 || name.hash == HASH_SHA384);
	CHECK(memmem(input.at, input.left, name.host_nqn, strlen(name.host_nqn)));
	CHECK(memmem(input.at, input.left, name.subsystem_nqn, strlen(name.subsystem_nqn)));
	if (psk_derive_for(&good_secret, identity, &psk))
		CHECK(psk.hash == name.hash && strlen(psk.identity) == input.left &&
		      memcmp(psk.identity, input.at, input.left) == 0);
}

static void run_await(struct input input)
{
	try_key(input);
	try_identity(input);
}

static void seed_await(void)
{
	static const char *const keys[] = {
		"NVMeTLSkey-1:01:VRLbtnN9AQb2WXW3c9+wEf/DRLz0QuLdbYvEhwtdWwNf9LrZ:\n",
		"\xef\xbb\xbf DHHC-1:00:VRLbtnN9AQb2WXW3c9+wEf/DRLz0QuLdbYvEhwtdWwNf9LrZ:\r\n",
		("NVMeTLSkey-1:02:"
		 "VRLbtnN9AQb2WXW3c9+wEf/DRLz0QuLdbYvEhwtdWwP/w0S89ELi3W2LxIcLXVsDn8kXZQ==:"),
	};
	struct psk_name name = good_name;
	struct psk psk;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		seed_text(keys[i]);
		seed_end();
	}
	for (name.form = 0; name.form < PSK_FORM_COUNT; name.form++) {
		CHECK(psk_derive(&good_secret, &name, &psk));
		seed_text(psk.identity);
		seed_end();
	}
	memset(name.host_nqn, 'h', PSK_NQN_MAX);
	memset(name.subsystem_nqn, 's', PSK_NQN_MAX);
	name.form = PSK_VERSION_1;
	CHECK(psk_derive(&good_secret, &name, &psk));
	seed_text(psk.identity);
	seed_end();
}

FUZZ_TARGET(keys, run_await, seed_await, .max_bytes = KIB, .brief_runs = 20000)
