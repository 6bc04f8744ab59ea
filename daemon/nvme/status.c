#include <stdio.h>

#include "nvme/host.h"

/* Those that a host of the NVM command set is likely to meet. */
static const struct {
	uint16_t code;
	const char *meaning;
} meanings[] = {
	{NVME_SC_SUCCESS, "success"},
	{NVME_SC_INVALID_OPCODE, "invalid opcode"},
	{NVME_SC_INVALID_FIELD, "invalid field in the command"},
	{NVME_SC_DATA_XFER_ERROR, "data transfer error"},
	{NVME_SC_POWER_LOSS, "aborted by loss of power"},
	{NVME_SC_INTERNAL, "internal error"},
	{NVME_SC_ABORT_REQ, "aborted on request"},
	{NVME_SC_ABORT_QUEUE, "aborted with its queue"},
	{NVME_SC_INVALID_NS, "invalid namespace or format"},
	{NVME_SC_CMD_SEQ_ERROR, "command out of sequence"},
	{NVME_SC_SGL_INVALID_DATA, "data of the wrong length"},
	{NVME_SC_OP_DENIED, "operation denied"},
	{NVME_SC_SANITIZE_IN_PROGRESS, "sanitize in progress"},
	{NVME_SC_NS_WRITE_PROTECTED, "namespace is write protected"},
	{NVME_SC_CMD_INTERRUPTED, "command interrupted"},
	{NVME_SC_TRAN_TPORT_ERROR, "transient transport error, such as a wrong data digest"},
	{NVME_SC_LBA_RANGE, "LBA out of range"},
	{NVME_SC_CAP_EXCEEDED, "capacity exceeded"},
	{NVME_SC_NS_NOT_READY, "namespace not ready"},
	{NVME_SC_RESERVATION_CONFLICT, "reservation conflict"},
	{NVME_SC_FORMAT_IN_PROGRESS, "format in progress"},
	{NVME_SPECIFIC(NVME_SC_QID_INVALID), "invalid queue ID"},
	{NVME_SPECIFIC(NVME_SC_QUEUE_SIZE), "invalid queue size"},
	{NVME_SPECIFIC(NVME_SC_INVALID_LOG_PAGE), "invalid log page"},
	{NVME_SPECIFIC(NVME_SC_AUTH_REQUIRED), "authentication required"},
	{NVME_MEDIA(NVME_SC_WRITE_FAULT), "write fault"},
	{NVME_MEDIA(NVME_SC_READ_ERROR), "unrecovered read error"},
	{NVME_MEDIA(NVME_SC_COMPARE_FAILED), "compare failure"},
	{NVME_MEDIA(NVME_SC_ACCESS_DENIED), "access denied"},
	{NVME_PATH(NVME_SC_ANA_INTERNAL_PATH_ERROR), "internal path error"},
	{NVME_PATH(NVME_SC_ANA_PERSISTENT_LOSS), "this path to the namespace is lost"},
	{NVME_PATH(NVME_SC_ANA_INACCESSIBLE), "the namespace is inaccessible on this path"},
	{NVME_PATH(NVME_SC_ANA_TRANSITION), "this path to the namespace is changing"},
	{NVME_NO_PATH, "the controller is down"},
};

struct nvme_status_text nvme_status_to_text(enum nvme_status status)
{
	const char *meaning = "an error";
	struct nvme_status_text result;

	for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
		if (meanings[i].code == nvme_status_bare(status))
			meaning = meanings[i].meaning;
	snprintf(result.text, sizeof(result.text), "%s (status 0x%03x)", meaning,
		 nvme_status_bare(status));
	return result;
}
