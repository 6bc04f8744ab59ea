/*
 * The NVMe-oF target, with hosts at the ends of socket pairs. Nothing listens.
 *
 * Its subsystem admits any host and reports ANA states. Namespace 1 is a RAM disk, and namespace 2
 * is a disk whose I/O ends in a later turn. Each has SERVED_BLOCKS blocks.
 */
#pragma once

#include "tests/fuzz/link.h"

#define SERVED_NQN "nqn.2026-01.org.example:fuzz"
/* For the parameters of fuzz_call_await(). */
#define SERVED_SUBSYSTEM "'nqn': '" SERVED_NQN "'"
#define SERVED_ADDRESS "{'trtype': 'TCP', 'traddr': '127.0.0.1', 'trsvcid': '4420'}"

enum { SERVED_BLOCKS = 512, SERVED_BLOCK_BYTES = 512, SERVED_CAPSULE_BYTES = 4096 };
/* The number of a host that must authenticate. */
enum { SERVED_HOST_WITH_KEY = 9 };

/* A target's `start_await`. */
void served_start_await(void);
/* Around each input, so that it finds a new subsystem and blank disks. Close the links first. */
void served_begin_await(void);
void served_end_await(void);

/* Opens a connection, and sends nothing on it. */
void served_dial(struct link *link);
/* The same, and then exchanges ICReq and ICResp. */
void served_greet_await(struct link *link, uint8_t digests, uint8_t alignment);

struct served_host {
	const char *subsystem; /* its NQN */
	uint8_t number;	       /* gives the host its NQN and ID */
	uint16_t controller_id;
};

/* On a greeted link. Queue 0 sets the host's `controller_id`, and enables the controller. */
enum nvme_status served_connect_await(struct link *link, struct served_host *host,
				      uint16_t queue_id);
/* What that sends first. The PDU points into `data`. */
struct pdu served_connect_pdu(const struct served_host *host, uint16_t queue_id,
			      struct nvmf_connect_data *data);

/* A capsule whose SGL names that many bytes. */
struct pdu served_command_pdu(struct nvme_command command, uint32_t bytes, bool in_capsule);
