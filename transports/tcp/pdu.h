/* NVMe/TCP's framing (NVMe-oF 1.1, section 7.4.10). */
#pragma once

#include <isa-l/crc.h>

#include "nvme/wire.h"

enum pdu_type {
	PDU_INIT_REQUEST = 0,
	PDU_INIT_RESPONSE = 1,
	PDU_HOST_TERMINATE = 2,
	PDU_TARGET_TERMINATE = 3,
	PDU_COMMAND = 4,
	PDU_RESPONSE = 5,
	PDU_HOST_DATA = 6,
	PDU_TARGET_DATA = 7,
	PDU_READY_TO_TRANSFER = 9,
};

/* The two digest bits have the same values in a header's flags and in pdu_init. */
enum {
	PDU_HEADER_DIGEST = 1 << 0,
	PDU_DATA_DIGEST = 1 << 1,
	PDU_LAST_DATA = 1 << 2,
	PDU_SUCCESS = 1 << 3,
};

enum { PDU_DIGEST_BYTES = 4, PDU_MAX_ALIGNMENT = 128, PDU_MAX_QUOTED_BYTES = 128 };

struct pdu_header {
	uint8_t type;
	uint8_t flags;
	uint8_t header_length;
	uint8_t data_offset;
	__le32 length;
};

struct pdu_init {
	struct pdu_header header;
	__le16 version;
	uint8_t alignment; /* of the data that the sender receives: in dwords, less one */
	uint8_t digests;
	__le32 limit; /* the host's on R2Ts; the target's on the data in one PDU */
	uint8_t reserved[112];
};

enum pdu_fault {
	PDU_BAD_FIELD = 1,
	PDU_BAD_SEQUENCE = 2,
	PDU_BAD_HEADER_DIGEST = 3,
	PDU_OUT_OF_RANGE = 4,
	PDU_OVER_LIMIT = 5,
	PDU_UNSUPPORTED = 6,
};

/* The header at fault follows. */
struct __attribute__((packed)) pdu_terminate {
	struct pdu_header header;
	__le16 fault;
	__le32 information; /* mostly the offset of the field */
	uint8_t reserved[10];
};

struct pdu_command {
	struct pdu_header header;
	struct nvme_command command;
};

struct pdu_response {
	struct pdu_header header;
	struct nvme_completion completion;
};

/* Data in either direction, and the request for it. */
struct pdu_transfer {
	struct pdu_header header;
	__le16 command_id;
	__le16 tag;
	__le32 offset;
	__le32 length;
	uint8_t reserved[4];
};

static_assert(sizeof(struct pdu_init) == 128, "ICReq and ICResp");
static_assert(sizeof(struct pdu_terminate) == 24, "H2CTermReq and C2HTermReq");
static_assert(sizeof(struct pdu_command) == 72, "CapsuleCmd");
static_assert(sizeof(struct pdu_response) == 24, "CapsuleResp");
static_assert(sizeof(struct pdu_transfer) == 24, "H2CData, C2HData and R2T");

static inline __le32 pdu_digest(const void *bytes, uint32_t count)
{
	return htole32(~crc32_iscsi((unsigned char *)bytes, (int)count, UINT32_MAX));
}
