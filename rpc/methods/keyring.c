/* Methods for keys. */
#include "auth/keyring.h"
#include "rpc/handlers.h"
#include "rpc/methods/call.h"

int rpc_keyring_file_add_key(struct rpc_call *call, const struct api_keyring_file_add_key *params)
{
	return keyring_add_await(params->name, params->path, &call->error);
}

int rpc_keyring_file_remove_key(struct rpc_call *call,
				const struct api_keyring_file_remove_key *params)
{
	return keyring_remove(params->name, &call->error);
}

int rpc_keyring_get_keys(struct rpc_call *call, struct api_key_list *result)
{
	keyring_report(&call->arena, result);
	return 0;
}
