/*
 * The iSCSI target (RFC 7143) as an operator sees it. All of this runs on the control thread. A
 * report points into the objects, so it must be used before the task suspends.
 */
#pragma once

#include "api/api.h"
#include "core/arena.h"
#include "core/front_end.h"

struct iscsi_node;

extern const struct front_end iscsi_front_end;

void iscsi_describe(struct api_sink *sink);

int iscsi_options_set(const struct api_iscsi_set_options *changes, struct error *error);
int iscsi_set_discovery_auth(struct api_iscsi_auth auth, struct error *error);
struct api_iscsi_options iscsi_options_report(void);

int iscsi_auth_group_create_await(int32_t tag, struct api_iscsi_secret_list secrets,
				  struct error *error);
int iscsi_auth_group_delete_await(int32_t tag, struct error *error);
int iscsi_secret_add_await(int32_t tag, const struct api_iscsi_secret *given, struct error *error);
int iscsi_secret_remove_await(int32_t tag, const char *user, struct error *error);
int iscsi_secret_compare_await(int32_t tag, const struct api_iscsi_secret *given, bool *is_same,
			       struct error *error);
void iscsi_auth_groups_report(struct arena *arena, struct api_iscsi_auth_group_list *report);

int iscsi_portal_group_create(const struct api_iscsi_create_portal_group *params,
			      struct error *error);
int iscsi_portal_group_start(uint16_t tag, struct error *error);
int iscsi_portal_group_set_auth(uint16_t tag, struct api_iscsi_auth auth, struct error *error);
int iscsi_portal_group_delete(uint16_t tag, struct error *error);
void iscsi_portal_groups_report(struct arena *arena,
				struct api_iscsi_create_portal_group_list *report);

int iscsi_initiator_group_create(const struct api_iscsi_create_initiator_group *params,
				 struct error *error);
int iscsi_initiator_group_change(const struct api_iscsi_create_initiator_group *change, bool adds,
				 struct error *error);
int iscsi_initiator_group_delete(int32_t tag, struct error *error);
void iscsi_initiator_groups_report(struct arena *arena,
				   struct api_iscsi_create_initiator_group_list *report);

int iscsi_node_create_await(const struct api_iscsi_create_target_node *params, struct error *error);
int iscsi_node_find(const char *name, struct iscsi_node **node, struct error *error);
void iscsi_node_delete_await(struct iscsi_node *node);
int iscsi_node_set_auth(struct iscsi_node *node, struct api_iscsi_auth auth, struct error *error);
int iscsi_node_add_maps(struct iscsi_node *node, struct api_iscsi_map_list maps,
			struct error *error);
int iscsi_node_remove_maps(struct iscsi_node *node, struct api_iscsi_map_list maps,
			   struct error *error);
void iscsi_nodes_report(struct arena *arena, struct api_iscsi_target_node_list *report);

int iscsi_lun_add(struct iscsi_node *node, const struct api_iscsi_target_node_add_lun *params,
		  struct error *error);
int iscsi_lun_remove_await(struct iscsi_node *node, uint32_t lun, struct error *error);

void iscsi_sessions_report(struct arena *arena, struct api_iscsi_connection_list *report);
struct api_iscsi_stats iscsi_stats_report(void);

/* From the parameters of any method that has these four. */
#define ISCSI_AUTH_OF(params)                                                    \
	((struct api_iscsi_auth){(params)->disable_chap, (params)->require_chap, \
				 (params)->mutual_chap, (params)->chap_group})
