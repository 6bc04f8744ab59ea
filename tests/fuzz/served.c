#include "tests/fuzz/served.h"

#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>

#include "auth/keyring.h"
#include "nvmf/subsystem.h"
#include "tests/fuzz/disk.h"
#include "transports/tcp/connection.h"
#include "transports/tcp/target.h"

enum { QUEUE_SLOTS = 16 };

static struct fuzz_disk late_disk = {.bytes = (size_t)SERVED_BLOCKS * SERVED_BLOCK_BYTES,
				     .late = true};
static struct nvmf_port *port;

static int note_port(struct nvmf_port *opened, struct error *error)
{
	opened->listening = port = opened;
	return 0;
}

static void forget_port(struct nvmf_port *closed)
{
	port = NULL;
}

static void add_key_await(void)
{
	static const char key[] = "DHHC-1:00:VRLbtnN9AQb2WXW3c9+wEf/DRLz0QuLdbYvEhwtdWwNf9LrZ:";
	struct error error;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/key", fuzz_folder());
	fuzz_write_file(path, key, strlen(key));
	CHECK_OK(keyring_add_await("key", path, &error), &error);
}

void served_start_await(void)
{
	static struct nvmf_transport_ops unlistening;
	struct error error;

	unlistening = tcp_target_ops;
	unlistening.listen = note_port;
	unlistening.stop_listening = forget_port;
	nvmf_transport_register(&unlistening);
	CHECK_OK(nvmf_start(&error), &error);
	fuzz_call_await("bdev_set_options", "{'bdev_auto_examine': false}");
	fuzz_call_await("nvmf_create_transport", "{'trtype': 'TCP', 'in_capsule_data_size': 4096}");
	fuzz_call_await("bdev_malloc_create",
			"{'name': 'ram', 'num_blocks': 512, 'block_size': 512}");
	add_key_await();
	disk_wipe(&late_disk);
	disk_register(&late_disk, "late", SERVED_BLOCK_BYTES);
}

static void wipe_here(void *bdev)
{
	const struct iovec zeroes = {late_disk.media, late_disk.bytes};
	struct bdev_io io = {bdev, 0, SERVED_BLOCKS, &zeroes, .iov_count = 1, .op = BDEV_WRITE};

	CHECK(bdev_submit(&io) == BDEV_OK);
}

void served_begin_await(void)
{
	fuzz_call_await("nvmf_create_subsystem", "{" SERVED_SUBSYSTEM ", 'allow_any_host': true, "
						 "'ana_reporting': true, 'max_namespaces': 4}");
	fuzz_call_await("nvmf_subsystem_add_ns",
			"{" SERVED_SUBSYSTEM ", 'namespace': {'bdev_name': 'ram'}}");
	fuzz_call_await("nvmf_subsystem_add_ns",
			"{" SERVED_SUBSYSTEM ", 'namespace': {'bdev_name': 'late'}}");
	fuzz_call_await("nvmf_subsystem_add_host",
			"{" SERVED_SUBSYSTEM
			", 'dhchap_key': 'key', 'host': 'nqn.2026-01.org.example:host9'}");
	fuzz_call_await("nvmf_subsystem_add_listener",
			"{" SERVED_SUBSYSTEM ", 'listen_address': " SERVED_ADDRESS "}");
	disk_wipe(&late_disk);
	reactor_call(&reactors[0], wipe_here, bdev_look_up("ram"));
}

static void check_pool_here(void *unused)
{
	CHECK(buffer_bytes_in_use() == 0);
}

/* A queue that outlasts its connection shows as a hang. */
void served_end_await(void)
{
	while (!TAILQ_EMPTY(&port->queues))
		event_await(&nvmf_queue_gone);
	fuzz_call_await("nvmf_delete_subsystem", "{" SERVED_SUBSYSTEM "}");
	nvmf_ports_gone_await();
	reactors_call(check_pool_here, NULL);
}

void served_dial(struct link *link)
{
	const union {
		struct sockaddr_in ip;
		struct sockaddr_storage any;
	} peer = {{AF_INET, htons(1), {htonl(INADDR_LOOPBACK)}}};
	int ends[2];

	CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
	CHECK(tcp_connection_start(ends[0], port, &peer.any) == 0);
	link_open(link, ends[1]);
}

static void do_nothing(void *unused)
{
}

/* For a PDU that must be answered. Returns false if the connection ends instead. */
static bool exchange_await(struct link *link, const struct pdu *question, struct pdu *answer)
{
	link_send_pdu_await(link, question, question->data.left);
	while (!link_receive(link, answer)) {
		if (!link->open)
			return false;
		task_visit_await(&reactors[reactor_count - 1], do_nothing, NULL);
	}
	return true;
}

void served_greet_await(struct link *link, uint8_t digests, uint8_t alignment)
{
	struct pdu answer;

	served_dial(link);
	CHECK(exchange_await(link,
			     &(struct pdu){.init = {.alignment = alignment, .digests = digests}},
			     &answer));
	CHECK(answer.header.type == PDU_INIT_RESPONSE && answer.init.digests == digests);
	link->digests = digests;
}

struct pdu served_command_pdu(struct nvme_command command, uint32_t bytes, bool in_capsule)
{
	command.flags |= NVME_FLAGS_USE_SGL;
	command.sgl = (struct nvme_sgl){
		.length = htole32(bytes),
		.type = in_capsule ? NVME_SGL_IN_CAPSULE : NVME_SGL_TRANSPORT,
	};
	return (struct pdu){.command = {{PDU_COMMAND}, command}};
}

struct pdu served_connect_pdu(const struct served_host *host, uint16_t queue_id,
			      struct nvmf_connect_data *data)
{
	const struct nvme_command command = {
		.opcode = nvme_admin_fabrics,
		.fabrics_type = nvme_fabrics_type_connect,
		.connect = {.queue_id = htole16(queue_id), .last_slot = htole16(QUEUE_SLOTS - 1)},
	};
	struct pdu pdu = served_command_pdu(command, sizeof(*data), true);

	*data = (struct nvmf_connect_data){
		.hostid = {1, host->number},
		.cntlid = htole16(queue_id ? host->controller_id : NVME_CONTROLLER_ID_ANY),
	};
	snprintf(data->subsysnqn, sizeof(data->subsysnqn), "%s", host->subsystem);
	snprintf(data->hostnqn, sizeof(data->hostnqn), "nqn.2026-01.org.example:host%u",
		 host->number);
	pdu.data = (struct input){(const uint8_t *)data, sizeof(*data)};
	return pdu;
}

static enum nvme_status execute_await(struct link *link, struct pdu command, uint64_t *result)
{
	struct pdu answer;

	if (!exchange_await(link, &command, &answer))
		return NVME_NO_PATH;
	CHECK(answer.header.type == PDU_RESPONSE);
	*result = le64toh(answer.response.completion.result);
	return le16toh(answer.response.completion.status) >> 1;
}

enum nvme_status served_connect_await(struct link *link, struct served_host *host,
				      uint16_t queue_id)
{
	const struct nvme_command enable = {
		.opcode = nvme_admin_fabrics,
		.fabrics_type = nvme_fabrics_type_property_set,
		.property = {.offset = htole32(NVME_REG_CC), .value = htole64(1)},
	};
	struct nvmf_connect_data data;
	uint64_t result = 0;
	enum nvme_status status =
		execute_await(link, served_connect_pdu(host, queue_id, &data), &result);

	if (status || queue_id)
		return status;
	host->controller_id = (uint16_t)result;
	return execute_await(link, served_command_pdu(enable, 0, false), &result);
}
