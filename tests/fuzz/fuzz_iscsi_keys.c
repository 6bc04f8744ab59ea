/* Text as CHAP's last step, whose challenge is known; as operational keys; and as a network. */
#include <openssl/evp.h>
#include <stdio.h>

#include "tests/fuzz/iscsi_served.h"
#include "transports/iscsi/chap.h"
#include "transports/iscsi/netmask.h"

static void check_negotiation(const struct iscsi_pairs *offers)
{
	const struct iscsi_parameters wishes = {
		.data_digest = true, .max_burst = MIB, .first_burst = 4 * KIB};
	struct iscsi_parameters settled = iscsi_default_parameters;
	struct iscsi_pairs answers = {0};
	struct iscsi_pair pair;

	for (size_t at = 0; iscsi_pairs_next(offers, &at, &pair);)
		iscsi_negotiate(&pair, &wishes, &settled, &answers);
	CHECK(answers.has_overflowed || iscsi_pairs_are_well_formed(&answers));
	CHECK(settled.peer_segment_bytes >= 512 && settled.max_burst >= 512 &&
	      settled.max_burst <= MIB);
	CHECK(settled.first_burst >= 512 && settled.first_burst <= 64 * KIB);
	CHECK(settled.header_digest <= 1 && settled.data_digest <= 1);
}

static void run_await(struct input input)
{
	struct iscsi_pairs offers = {0}, answers = {0};
	struct iscsi_chap chap = {.challenge_bytes = 16};
	struct sockaddr_storage address;
	struct netmask netmask;

	iscsi_pairs_append(&offers, input.at, input.left);
	if (netmask_parse(offers.text, &netmask, &(struct error){0}) == 0) {
		CHECK(network_resolve("::1", "1", &address));
		CHECK(netmask.bits <= (netmask.family == AF_INET ? 32 : 128));
		CHECK(netmask.family != AF_INET || !netmask_holds(&netmask, &address));
		netmask_holds(&netmask, &address);
	}
	if (!iscsi_pairs_are_well_formed(&offers))
		return;
	check_negotiation(&offers);
	if (!iscsi_chap_verify(&chap, 1, &offers, &answers))
		CHECK(strcmp(chap.user, SERVED_USER) == 0 && iscsi_pairs_are_well_formed(&answers));
	iscsi_chap_challenge(&chap, &offers, &answers);
}

static void seed_pair(const char *pair)
{
	seed_bytes(pair, strlen(pair) + 1);
}

static void seed_await(void)
{
	static const char proof[1 + sizeof(SERVED_SECRET) - 1 + 16] = "\0" SERVED_SECRET;
	uint8_t response[16];
	char pair[64];

	CHECK(EVP_Q_digest(NULL, "MD5", NULL, proof, sizeof(proof), response, NULL));
	snprintf(pair, sizeof(pair), "CHAP_R=0x%016" PRIx64 "%016" PRIx64, load_be64(response),
		 load_be64(response + 8));
	for (int i = 0; i < 2; i++) {
		seed_pair("CHAP_N=" SERVED_USER);
		seed_pair(pair);
		seed_pair("CHAP_I=0x7");
		seed_pair(i ? "CHAP_C=0x123" : "CHAP_C=0bAAECAw==");
		seed_pair("CHAP_A=8,5");
		seed_end();
	}
	seed_pair("DataDigest=None,CRC32C");
	seed_pair("MaxBurstLength=262144");
	seed_pair("MaxRecvDataSegmentLength=0x200");
	seed_end();
	seed_text("[2001:db8::]/61");
	seed_end();
	seed_text("192.0.2.0/24");
	seed_end();
}

FUZZ_TARGET(iscsi_keys, run_await, seed_await, .max_bytes = 4 * KIB, .brief_runs = 20000,
	    .start_await = iscsi_served_start_await)
