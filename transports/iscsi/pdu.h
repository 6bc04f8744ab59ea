/* iSCSI on the wire (RFC 7143, section 11). */
#pragma once

#include <isa-l/crc.h>
#include <linux/types.h>

#include "core/big_endian.h"
#include "core/util.h"

enum iscsi_opcode {
	ISCSI_NOP_OUT = 0x00,
	ISCSI_COMMAND = 0x01,
	ISCSI_MANAGEMENT = 0x02,
	ISCSI_LOGIN = 0x03,
	ISCSI_TEXT = 0x04,
	ISCSI_DATA_OUT = 0x05,
	ISCSI_LOGOUT = 0x06,
	ISCSI_NOP_IN = 0x20,
	ISCSI_RESPONSE = 0x21,
	ISCSI_MANAGEMENT_RESPONSE = 0x22,
	ISCSI_LOGIN_RESPONSE = 0x23,
	ISCSI_TEXT_RESPONSE = 0x24,
	ISCSI_DATA_IN = 0x25,
	ISCSI_LOGOUT_RESPONSE = 0x26,
	ISCSI_READY_TO_TRANSFER = 0x31,
	ISCSI_REJECT = 0x3f,

	ISCSI_OPCODE_MASK = 0x3f,
	ISCSI_IMMEDIATE = 0x40,
};

enum iscsi_flag {
	ISCSI_FINAL = 0x80,
	ISCSI_CONTINUES = 0x40, /* of login and text */
	ISCSI_READS = 0x40,	/* of a command */
	ISCSI_WRITES = 0x20,
	ISCSI_ATTRIBUTE_MASK = 0x07,
	ISCSI_OVERFLOW = 0x04, /* of a response */
	ISCSI_UNDERFLOW = 0x02,
	ISCSI_HAS_STATUS = 0x01,
};

enum iscsi_attribute { ISCSI_ORDERED = 2, ISCSI_HEAD_OF_QUEUE = 3 };

enum iscsi_rejection {
	ISCSI_BAD_DATA_DIGEST = 0x02,
	ISCSI_PROTOCOL_ERROR = 0x04,
	ISCSI_NOT_SUPPORTED = 0x05,
	ISCSI_TOO_MANY_IMMEDIATE = 0x06,
	ISCSI_INVALID_FIELD = 0x09,
};

#define ISCSI_NO_TAG UINT32_MAX

enum {
	ISCSI_DIGEST_BYTES = 4,
	ISCSI_DEFAULT_SEGMENT_BYTES = 8 * KIB,
	ISCSI_MAX_SEGMENT_BYTES = 256 * KIB, /* of ours, either way */
};

/* The basic header segment. Each union has the initiator's members first. */
struct iscsi_header {
	uint8_t opcode;
	uint8_t flags;
	uint8_t response; /* or a reason; in a login, the highest version */
	uint8_t status;	  /* in a login, the lowest version */
	__be32 lengths;	  /* further header, in words, above 24 bits of data */
	union {
		uint8_t lun[8];
		struct {
			uint8_t isid[6];
			__be16 tsih;
		};
	};
	__be32 task_tag;
	union {
		__be32 expected_length;
		__be32 referenced_tag;
		__be16 cid;
		__be32 transfer_tag;
	};
	union {
		__be32 cmd_sn;
		__be32 stat_sn;
	};
	union {
		__be32 exp_stat_sn;
		__be32 exp_cmd_sn;
	};
	union {
		uint8_t cdb[16];
		__be32 ref_cmd_sn;
		struct {
			__be32 max_cmd_sn;
			union {
				__be32 data_sn; /* or R2TSN, or ExpDataSN */
				__be16 login_status;
			};
			__be32 offset;
			__be32 count; /* the residual, or what an R2T asks for */
		};
	};
};

static_assert(sizeof(struct iscsi_header) == 48, "RFC 7143, 11.2.1");

static inline uint32_t iscsi_data_length(const struct iscsi_header *header)
{
	return be32toh(header->lengths) & 0xffffff;
}

static inline uint32_t iscsi_extra_header_bytes(const struct iscsi_header *header)
{
	return (be32toh(header->lengths) >> 24) * 4;
}

static inline uint32_t iscsi_padding(uint32_t length)
{
	return -length & 3;
}

#define ISCSI_DIGEST_START UINT32_MAX

static inline uint32_t iscsi_digest_add(uint32_t running, const void *bytes, size_t count)
{
	return crc32_iscsi((unsigned char *)bytes, (int)count, running);
}

static inline void iscsi_digest_store(uint8_t *at, uint32_t running)
{
	memcpy(at, &(__le32){htole32(~running)}, ISCSI_DIGEST_BYTES);
}

static inline bool iscsi_digest_matches(const uint8_t *at, uint32_t running)
{
	return memcmp(at, &(__le32){htole32(~running)}, ISCSI_DIGEST_BYTES) == 0;
}
