/* Methods for DMA engines. */
#include "transports/dma/accel.h"
#include "rpc/handlers.h"
#include "rpc/methods/call.h"

int rpc_ioat_scan_accel_module(struct rpc_call *call)
{
	return accel_enable_await(API_ACCEL_MODULE_IOAT, &call->error);
}

int rpc_dsa_scan_accel_module(struct rpc_call *call)
{
	return accel_enable_await(API_ACCEL_MODULE_DSA, &call->error);
}

int rpc_skeleton_scan_accel_module(struct rpc_call *call)
{
	return accel_enable_await(API_ACCEL_MODULE_SKELETON, &call->error);
}

int rpc_accel_disable_module(struct rpc_call *call, const struct api_accel_disable_module *params)
{
	return accel_disable_await(params->module, &call->error);
}

int rpc_accel_get_opc_assignments(struct rpc_call *call, struct api_accel_assignments *result)
{
	result->copy = accel_module_in_use();
	return 0;
}

int rpc_accel_get_stats(struct rpc_call *call, struct api_accel_stats *result)
{
	accel_report(&call->arena, result);
	return 0;
}
