/* Methods of the iSCSI target. */
#include "transports/iscsi/iscsi.h"
#include "rpc/handlers.h"
#include "rpc/methods/call.h"

#define SECRET_OF(params)                                                                    \
	(&(struct api_iscsi_secret){(params)->user, (params)->secret, (params)->secret_file, \
				    (params)->muser, (params)->msecret, (params)->msecret_file})
#define MEMBERS_OF(params)                                                               \
	(&(struct api_iscsi_create_initiator_group){(params)->tag, (params)->initiators, \
						    (params)->netmasks})

int rpc_iscsi_set_options(struct rpc_call *call, const struct api_iscsi_set_options *params)
{
	return iscsi_options_set(params, &call->error);
}

int rpc_iscsi_get_options(struct rpc_call *call, struct api_iscsi_options *result)
{
	*result = iscsi_options_report();
	return 0;
}

int rpc_iscsi_set_discovery_auth(struct rpc_call *call,
				 const struct api_iscsi_set_discovery_auth *params)
{
	return iscsi_set_discovery_auth(ISCSI_AUTH_OF(params), &call->error);
}

int rpc_iscsi_create_auth_group(struct rpc_call *call,
				const struct api_iscsi_create_auth_group *params)
{
	return iscsi_auth_group_create_await(params->tag, params->secrets, &call->error);
}

int rpc_iscsi_delete_auth_group(struct rpc_call *call,
				const struct api_iscsi_delete_auth_group *params)
{
	return iscsi_auth_group_delete_await(params->tag, &call->error);
}

int rpc_iscsi_get_auth_groups(struct rpc_call *call, struct api_iscsi_auth_group_list *result)
{
	iscsi_auth_groups_report(&call->arena, result);
	return 0;
}

int rpc_iscsi_auth_group_add_secret(struct rpc_call *call,
				    const struct api_iscsi_auth_group_add_secret *params)
{
	return iscsi_secret_add_await(params->tag, SECRET_OF(params), &call->error);
}

int rpc_iscsi_auth_group_has_secret(struct rpc_call *call,
				    const struct api_iscsi_auth_group_has_secret *params,
				    bool *result)
{
	return iscsi_secret_compare_await(params->tag, SECRET_OF(params), result, &call->error);
}

int rpc_iscsi_auth_group_remove_secret(struct rpc_call *call,
				       const struct api_iscsi_auth_group_remove_secret *params)
{
	return iscsi_secret_remove_await(params->tag, params->user, &call->error);
}

int rpc_iscsi_create_portal_group(struct rpc_call *call,
				  const struct api_iscsi_create_portal_group *params)
{
	return iscsi_portal_group_create(params, &call->error);
}

int rpc_iscsi_start_portal_group(struct rpc_call *call,
				 const struct api_iscsi_start_portal_group *params)
{
	return iscsi_portal_group_start(params->tag, &call->error);
}

int rpc_iscsi_portal_group_set_auth(struct rpc_call *call,
				    const struct api_iscsi_portal_group_set_auth *params)
{
	return iscsi_portal_group_set_auth(params->tag, ISCSI_AUTH_OF(params), &call->error);
}

int rpc_iscsi_delete_portal_group(struct rpc_call *call,
				  const struct api_iscsi_delete_portal_group *params)
{
	return iscsi_portal_group_delete(params->tag, &call->error);
}

int rpc_iscsi_get_portal_groups(struct rpc_call *call,
				struct api_iscsi_create_portal_group_list *result)
{
	iscsi_portal_groups_report(&call->arena, result);
	return 0;
}

int rpc_iscsi_create_initiator_group(struct rpc_call *call,
				     const struct api_iscsi_create_initiator_group *params)
{
	return iscsi_initiator_group_create(params, &call->error);
}

int rpc_iscsi_initiator_group_add_initiators(
	struct rpc_call *call, const struct api_iscsi_initiator_group_add_initiators *params)
{
	return iscsi_initiator_group_change(MEMBERS_OF(params), true, &call->error);
}

int rpc_iscsi_initiator_group_remove_initiators(
	struct rpc_call *call, const struct api_iscsi_initiator_group_remove_initiators *params)
{
	return iscsi_initiator_group_change(MEMBERS_OF(params), false, &call->error);
}

int rpc_iscsi_delete_initiator_group(struct rpc_call *call,
				     const struct api_iscsi_delete_initiator_group *params)
{
	return iscsi_initiator_group_delete(params->tag, &call->error);
}

int rpc_iscsi_get_initiator_groups(struct rpc_call *call,
				   struct api_iscsi_create_initiator_group_list *result)
{
	iscsi_initiator_groups_report(&call->arena, result);
	return 0;
}

int rpc_iscsi_create_target_node(struct rpc_call *call,
				 const struct api_iscsi_create_target_node *params)
{
	return iscsi_node_create_await(params, &call->error);
}

int rpc_iscsi_target_node_add_lun(struct rpc_call *call,
				  const struct api_iscsi_target_node_add_lun *params)
{
	struct iscsi_node *node;
	int rc = iscsi_node_find(params->name, &node, &call->error);

	return rc ? rc : iscsi_lun_add(node, params, &call->error);
}

int rpc_iscsi_target_node_remove_lun(struct rpc_call *call,
				     const struct api_iscsi_target_node_remove_lun *params)
{
	struct iscsi_node *node;
	int rc = iscsi_node_find(params->name, &node, &call->error);

	return rc ? rc : iscsi_lun_remove_await(node, params->lun_id, &call->error);
}

int rpc_iscsi_target_node_set_auth(struct rpc_call *call,
				   const struct api_iscsi_target_node_set_auth *params)
{
	struct iscsi_node *node;
	int rc = iscsi_node_find(params->name, &node, &call->error);

	return rc ? rc : iscsi_node_set_auth(node, ISCSI_AUTH_OF(params), &call->error);
}

int rpc_iscsi_target_node_add_pg_ig_maps(struct rpc_call *call,
					 const struct api_iscsi_target_node_add_pg_ig_maps *params)
{
	struct iscsi_node *node;
	int rc = iscsi_node_find(params->name, &node, &call->error);

	return rc ? rc : iscsi_node_add_maps(node, params->pg_ig_maps, &call->error);
}

int rpc_iscsi_target_node_remove_pg_ig_maps(
	struct rpc_call *call, const struct api_iscsi_target_node_remove_pg_ig_maps *params)
{
	struct iscsi_node *node;
	int rc = iscsi_node_find(params->name, &node, &call->error);

	return rc ? rc : iscsi_node_remove_maps(node, params->pg_ig_maps, &call->error);
}

int rpc_iscsi_delete_target_node(struct rpc_call *call,
				 const struct api_iscsi_delete_target_node *params)
{
	struct iscsi_node *node;
	int rc = iscsi_node_find(params->name, &node, &call->error);

	if (rc == 0)
		iscsi_node_delete_await(node);
	return rc;
}

int rpc_iscsi_get_target_nodes(struct rpc_call *call, struct api_iscsi_target_node_list *result)
{
	iscsi_nodes_report(&call->arena, result);
	return 0;
}

int rpc_iscsi_get_connections(struct rpc_call *call, struct api_iscsi_connection_list *result)
{
	iscsi_sessions_report(&call->arena, result);
	return 0;
}

int rpc_iscsi_get_stats(struct rpc_call *call, struct api_iscsi_stats *result)
{
	*result = iscsi_stats_report();
	return 0;
}
