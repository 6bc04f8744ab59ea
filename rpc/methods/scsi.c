/* Methods about SCSI targets of any transport. */
#include "scsi/scsi.h"
#include "rpc/handlers.h"
#include "rpc/methods/call.h"

int rpc_scsi_get_devices(struct rpc_call *call, struct api_scsi_device_list *result)
{
	scsi_targets_report(&call->arena, result);
	return 0;
}
