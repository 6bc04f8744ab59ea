#include "tests/fuzz/iscsi_served.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "auth/secrets_folder.h"
#include "tests/fuzz/disk.h"
#include "transports/iscsi/login.h"

#define NODE "'alias_name': 'alias', 'pg_ig_maps': [{'pg_tag': 1, 'ig_tag': 1}], 'queue_depth': 4"

static struct fuzz_disk late_disk = {.bytes = 256 * KIB, .late = true};

static void listen_await(void)
{
	struct error error;
	char params[128];

	for (int port = 20000 + getpid() % 10000, tries = 0;; port++) {
		snprintf(params, sizeof(params),
			 "{'tag': 1, 'portals': [{'host': '127.0.0.1', 'port': %d}]}", port);
		if (fuzz_try_call_await("iscsi_create_portal_group", params, &error) == 0)
			return;
		CHECK_OK(++tries == 100, &error);
	}
}

void iscsi_served_start_await(void)
{
	static char beside[PATH_MAX];

	snprintf(beside, sizeof(beside), "%s/iscsi", fuzz_folder());
	secrets_keep_beside(beside);
	iscsi_front_end.started();
	fuzz_call_await("bdev_set_options", "{'bdev_auto_examine': false}");
	fuzz_call_await("bdev_malloc_create",
			"{'name': 'ram', 'num_blocks': 512, 'block_size': 512}");
	disk_wipe(&late_disk);
	disk_register(&late_disk, "late", 512);
	listen_await();
	fuzz_call_await("iscsi_create_initiator_group",
			"{'tag': 1, 'initiators': ['ANY', '!bad'], 'netmasks': ['127.0.0.0/9']}");
	fuzz_call_await("iscsi_create_auth_group", "{'tag': 1, 'secrets': [{'user': '" SERVED_USER
						   "', 'secret': '" SERVED_SECRET
						   "', 'muser': 'disk', 'msecret': 'another'}]}");
	fuzz_call_await("iscsi_create_target_node",
			"{'name': '" GUARDED_IQN
			"', 'luns': [], 'require_chap': true, 'chap_group': 1, " NODE "}");
}

void iscsi_served_begin_await(void)
{
	disk_wipe(&late_disk);
	fuzz_call_await("iscsi_create_target_node", "{'name': '" OPEN_IQN "', " NODE
						    ", 'luns': [{'bdev_name': 'ram', 'lun_id': 0}, "
						    "{'bdev_name': 'late', 'lun_id': 1}]}");
}

static void check_pool_here(void *unused)
{
	CHECK(buffer_bytes_in_use() == 0);
}

/* A session or a login that outlasts its connection shows as a hang. */
void iscsi_served_end_await(void)
{
	while (iscsi_login_counts.under_way)
		fuzz_settle_await();
	iscsi_sessions_gone_await();
	fuzz_call_await("iscsi_delete_target_node", "{'name': '" OPEN_IQN "'}");
	reactors_call(check_pool_here, NULL);
}

int iscsi_served_dial(struct link *link, struct sockaddr_storage *peer)
{
	int ends[2];

	CHECK(network_resolve("127.0.0.1", "1", peer));
	CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
	link_open(link, ends[1]);
	return ends[0];
}

static bool has_digest(const uint8_t *bytes, size_t count)
{
	return iscsi_digest_matches(bytes + count,
				    iscsi_digest_add(ISCSI_DIGEST_START, bytes, count));
}

bool iscsi_served_receive(struct link *link, const struct iscsi_parameters *agreed,
			  struct iscsi_header *header)
{
	size_t start = sizeof(*header) + (agreed->header_digest ? ISCSI_DIGEST_BYTES : 0);

	if (link->used_bytes == link->received_bytes)
		link->used_bytes = link->received_bytes = 0;
	if (link->received_bytes - link->used_bytes < start)
		return false;

	const uint8_t *at = link->received + link->used_bytes;
	memcpy(header, at, sizeof(*header));
	CHECK(header->opcode >= ISCSI_NOP_IN && header->opcode <= ISCSI_REJECT);
	CHECK(be32toh(header->lengths) <= ISCSI_MAX_SEGMENT_BYTES);
	CHECK(!agreed->header_digest || has_digest(at, sizeof(*header)));

	size_t padded = roundup(iscsi_data_length(header), 4);
	size_t tail = padded && agreed->data_digest ? ISCSI_DIGEST_BYTES : 0;
	if (link->received_bytes - link->used_bytes < start + padded + tail)
		return false;
	CHECK(!tail || has_digest(at + start, padded));
	link->used_bytes += start + padded + tail;
	return true;
}
