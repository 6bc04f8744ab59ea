/* What libnvme's header lacks: queue entries, and statuses ready for a completion. */
#pragma once

#include <endian.h>
#include <nvme/types.h>

#include "core/util.h"

enum {
	NVME_VERSION_1_4 = 0x10400,
	NVME_NQN_MAX = NVMF_NQN_SIZE,
	NVME_PAGE_BYTES = 4096,
	NVME_CONTROLLER_ID_MAX = 0xffef,
	NVME_CONTROLLER_ID_ANY = 0xffff,
};

#define NVME_DISCOVERY_NQN NVME_DISC_SUBSYS_NAME
#define NVME_UUID_NQN_PREFIX "nqn.2014-08.org.nvmexpress:uuid:"

/* Base specification 1.4, section 4.4; the types are those of NVMe-oF 1.1 and its transports. */
struct nvme_sgl {
	__le64 address;
	__le32 length;
	uint8_t reserved[3];
	uint8_t type;
};

enum { NVME_SGL_IN_CAPSULE = 0x01, NVME_SGL_TRANSPORT = 0x5a };
/* What a capsule may carry on an admin queue over TCP, and so also before Connect. */
enum { NVMF_ADMIN_CAPSULE_DATA_BYTES = 8192 };

/* Base specification 1.4, section 4.2, and NVMe-oF 1.1, section 3. */
struct nvme_command {
	uint8_t opcode;
	uint8_t flags;
	__le16 id;
	union {
		__le32 nsid;
		uint8_t fabrics_type;
	};
	uint8_t reserved[16];
	struct nvme_sgl sgl;
	union {
		struct {
			__le32 cdw10, cdw11, cdw12, cdw13, cdw14, cdw15;
		};
		struct {
			__le64 first_block;
			__le16 last_index; /* the number of blocks, less one */
			__le16 control;
		} io;
		struct {
			__le16 format;
			__le16 queue_id;
			__le16 last_slot; /* the queue's size, less one */
			uint8_t attributes;
			uint8_t reserved;
			__le32 keep_alive_ms;
		} connect;
		struct {
			uint8_t size; /* 0 for four bytes, 1 for eight */
			uint8_t reserved[3];
			__le32 offset;
			__le64 value;
		} property;
		struct {
			__le32 protocol; /* NVME_AUTH_PROTOCOL */
			__le32 length;
		} auth;
	};
};

static_assert(sizeof(struct nvme_command) == 64, "a submission queue entry");

enum {
	NVME_FLAGS_FUSED = 0x3,
	NVME_FLAGS_FUSED_FIRST = 0x1,
	NVME_FLAGS_FUSED_SECOND = 0x2,
	NVME_FLAGS_SGL = 0xc0,
	NVME_FLAGS_USE_SGL = 0x40,
	NVME_CONNECT_NO_FLOW_CONTROL = 1 << 2
};

/* In the result of Connect: the queue must authenticate, and then also start TLS. */
enum { NVME_CONNECT_AUTHENTICATE = 1 << 17, NVME_CONNECT_CONCATENATE = 1 << 18 };
/* In the result of one that is refused: the offset of the bad field is within its data. */
enum { NVME_CONNECT_IN_DATA = 1 << 16 };

/* In dword 10 of Get Log Page. */
enum { NVME_LOG_RETAIN_EVENT = 1 << 15 };

/* NVMe's own security protocol, and the two fields that go with it. */
#define NVME_AUTH_PROTOCOL UINT32_C(0xe9010100)

static inline bool nvme_is_authentication(const struct nvme_command *command)
{
	return command->opcode == nvme_admin_fabrics &&
	       (command->fabrics_type == nvme_fabrics_type_auth_send ||
		command->fabrics_type == nvme_fabrics_type_auth_receive);
}

/* The low bits of an opcode, or of a fabrics command's type, say which way its data goes. */
enum nvme_direction { NVME_NO_DATA, NVME_FROM_HOST, NVME_TO_HOST, NVME_BOTH_WAYS };

static inline enum nvme_direction nvme_direction_of(const struct nvme_command *command)
{
	return (command->opcode == nvme_admin_fabrics ? command->fabrics_type : command->opcode) &
	       3;
}

/* Base specification 1.4, section 4.6. */
struct nvme_completion {
	__le64 result;
	__le16 queue_head;
	__le16 queue_id;
	__le16 command_id;
	__le16 status; /* above the phase bit */
};

static_assert(sizeof(struct nvme_completion) == 16, "a completion queue entry");

/* The sizes of the two entries, as the configuration register and Identify give them. */
enum { NVME_COMMAND_SIZE_SHIFT = 6, NVME_COMPLETION_SIZE_SHIFT = 4 };

#define NVME_SPECIFIC(code) (NVME_SCT_CMD_SPECIFIC << NVME_SCT_SHIFT | (code))
#define NVME_MEDIA(code) (NVME_SCT_MEDIA << NVME_SCT_SHIFT | (code))
#define NVME_PATH(code) (NVME_SCT_PATH << NVME_SCT_SHIFT | (code))

/* Type and code, with Do Not Retry wherever a retry would fail in the same way. */
enum nvme_status {
	NVME_OK = NVME_SC_SUCCESS,
	NVME_BAD_OPCODE = NVME_SC_INVALID_OPCODE | NVME_SC_DNR,
	NVME_BAD_FIELD = NVME_SC_INVALID_FIELD | NVME_SC_DNR,
	NVME_BAD_NAMESPACE = NVME_SC_INVALID_NS | NVME_SC_DNR,
	NVME_BAD_SEQUENCE = NVME_SC_CMD_SEQ_ERROR | NVME_SC_DNR,
	NVME_BAD_SGL_LENGTH = NVME_SC_SGL_INVALID_DATA | NVME_SC_DNR,
	NVME_BAD_SGL_TYPE = NVME_SC_SGL_INVALID_TYPE | NVME_SC_DNR,
	NVME_BAD_SGL_OFFSET = NVME_SC_SGL_INVALID_OFFSET | NVME_SC_DNR,
	NVME_OUT_OF_RANGE = NVME_SC_LBA_RANGE | NVME_SC_DNR,
	NVME_WRITE_PROTECTED = NVME_SC_NS_WRITE_PROTECTED | NVME_SC_DNR,
	NVME_NO_SPACE = NVME_SC_CAP_EXCEEDED | NVME_SC_DNR,
	NVME_INTERNAL_ERROR = NVME_SC_INTERNAL,
	NVME_ABORTED = NVME_SC_ABORT_REQ,
	NVME_TRANSPORT_ERROR = NVME_SC_TRAN_TPORT_ERROR,
	NVME_FUSED_FAILED = NVME_SC_FUSED_FAIL,
	NVME_FUSED_MISSING = NVME_SC_FUSED_MISSING | NVME_SC_DNR,
	NVME_RESERVATION_CONFLICT = NVME_SC_RESERVATION_CONFLICT | NVME_SC_DNR,
	NVME_PREEMPTED = NVME_SC_CMD_ABORTED_PREMEPT,
	NVME_BAD_HOST_ID_FORMAT = NVME_SC_HOSTID_FORMAT | NVME_SC_DNR,

	NVME_TOO_MANY_EVENT_REQUESTS = NVME_SPECIFIC(NVME_SC_ASYNC_LIMIT) | NVME_SC_DNR,
	NVME_BAD_LOG_PAGE = NVME_SPECIFIC(NVME_SC_INVALID_LOG_PAGE) | NVME_SC_DNR,
	NVME_NOT_SAVEABLE = NVME_SPECIFIC(NVME_SC_FEATURE_NOT_SAVEABLE) | NVME_SC_DNR,
	NVME_NOT_CHANGEABLE = NVME_SPECIFIC(NVME_SC_FEATURE_NOT_CHANGEABLE) | NVME_SC_DNR,
	NVME_COPY_TOO_LARGE = NVME_SPECIFIC(NVME_SC_CMD_SIZE_LIMIT_EXCEEDED) | NVME_SC_DNR,
	NVME_AUTHENTICATION_REQUIRED = NVME_SPECIFIC(NVME_SC_AUTH_REQUIRED) | NVME_SC_DNR,

	/* Linux stops reconnecting at Do Not Retry, and a target may be half configured. */
	NVME_CONNECT_BAD_FORMAT = NVME_SPECIFIC(NVME_SC_CONNECT_FORMAT) | NVME_SC_DNR,
	NVME_CONNECT_BUSY = NVME_SPECIFIC(NVME_SC_CONNECT_CTRL_BUSY),
	NVME_CONNECT_BAD_PARAMETER = NVME_SPECIFIC(NVME_SC_CONNECT_INVALID_PARAM),
	NVME_CONNECT_BAD_HOST = NVME_SPECIFIC(NVME_SC_CONNECT_INVALID_HOST),

	NVME_WRITE_FAULT = NVME_MEDIA(NVME_SC_WRITE_FAULT),
	NVME_READ_FAULT = NVME_MEDIA(NVME_SC_READ_ERROR),
	NVME_MISCOMPARE = NVME_MEDIA(NVME_SC_COMPARE_FAILED) | NVME_SC_DNR,

	NVME_PATH_INACCESSIBLE = NVME_PATH(NVME_SC_ANA_INACCESSIBLE),
	/* From the host driver itself: the controller is down, or went down before it answered. */
	NVME_NO_PATH = NVME_PATH(NVME_SC_HOST_PATH_ERROR),

	NVME_PENDING = 0xffff, /* not on the wire: the command will be completed later */
};

enum { NVME_STATUS_CODE_MASK = NVME_SCT_MASK << NVME_SCT_SHIFT | NVME_SC_MASK };

/* Type and code alone. */
static inline unsigned int nvme_status_bare(enum nvme_status status)
{
	return status & NVME_STATUS_CODE_MASK;
}

/* Whether the namespace's ANA state is what failed the command. */
static inline bool nvme_status_is_ana(enum nvme_status status)
{
	return nvme_status_bare(status) >= NVME_PATH(NVME_SC_ANA_PERSISTENT_LOSS) &&
	       nvme_status_bare(status) <= NVME_PATH(NVME_SC_ANA_TRANSITION);
}
