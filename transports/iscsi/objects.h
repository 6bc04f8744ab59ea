/* What the operator has made. All of it belongs to the control thread. */
#pragma once

#include "core/acceptor.h"
#include "core/network.h"
#include "scsi/scsi.h"
#include "state/setting.h"
#include "transports/iscsi/iscsi.h"

#define SETTING_ISCSI_AUTH_GROUP "iscsi_auth_group"
#define SETTING_ISCSI_INITIATOR_GROUP "iscsi_initiator_group"
#define SETTING_ISCSI_PORTAL_GROUP "iscsi_portal_group"
#define SETTING_ISCSI_TARGET "iscsi_target"

enum {
	ISCSI_NAME_MAX = SCSI_NAME_MAX,
	ISCSI_TEXT_MAX = 255,	  /* an alias, a user or a secret */
	ISCSI_OBJECTS_MAX = 4096, /* of each kind, and in each list */
	ISCSI_PORTALS_MAX = 64,
	ISCSI_MAPS_MAX = 256,
};

/* Names are compared without regard to case (RFC 7143, 4.2.7.1). */
struct iscsi_name {
	char text[ISCSI_NAME_MAX + 1];
};

/* One who asks to come in. */
struct iscsi_visitor {
	struct iscsi_name name; /* folded */
	struct sockaddr_storage peer;
	struct sockaddr_storage local;
	uint16_t portal_tag;
	uint64_t serial; /* if not 0, no other has it, and a group may remember its verdict */
};

/* options.c */
extern struct api_iscsi_options iscsi_options;
void iscsi_options_describe(struct api_sink *sink);
int iscsi_auth_check(struct api_iscsi_auth auth, struct error *error);
/* Either fits in a key=value pair. A name has no space, and its limit is lower. */
int iscsi_name_check(const char *what, const char *name, struct error *error);
int iscsi_text_check(const char *what, const char *text, struct error *error);
bool iscsi_name_is_whole(const char *name);
struct iscsi_name iscsi_name_fold(const char *name);
struct setting_key iscsi_tag_setting(const char *kind, int32_t tag);

/* secret.c */
struct iscsi_credential {
	char name[ISCSI_TEXT_MAX + 1]; /* empty if there is none */
	char secret[ISCSI_TEXT_MAX + 1];
	char *file;
	bool was_written; /* by this process */
};

struct iscsi_secret {
	struct iscsi_credential initiator;
	struct iscsi_credential target;
	TAILQ_ENTRY(iscsi_secret) link;
};

/* Checks it and reads its files, but writes none. */
int iscsi_secret_load_await(const struct api_iscsi_secret *given, struct iscsi_secret **secret,
			    struct error *error);
/*
 * Gives a file to each secret that came without one, or with one that the daemon wrote for another.
 */
int iscsi_secret_store_await(int32_t tag, struct iscsi_secret *secret, struct error *error);
/* Undoes that, even if it has failed. */
void iscsi_secret_unstore_await(struct iscsi_secret *secret);
/* Removes the files that the daemon has written for a user or, with NULL, for all of the group. */
void iscsi_secret_erase_await(int32_t tag, const char *user);
struct api_iscsi_secret iscsi_secret_describe(const struct iscsi_secret *secret);
void iscsi_secret_free(struct iscsi_secret *secret);

/* auth_groups.c */
bool iscsi_auth_group_exists(int32_t tag);
/* NULL if there is none. */
const struct iscsi_secret *iscsi_secret_look_up(int32_t tag, const char *user);
void iscsi_auth_groups_describe(struct api_sink *sink);
void iscsi_auth_groups_clear_await(void);

/* initiator_groups.c. A later verdict outranks an earlier one. */
enum iscsi_verdict {
	ISCSI_NOT_NAMED,
	ISCSI_ANY_ADMITTED,
	ISCSI_ANY_BARRED,
	ISCSI_ADMITTED,
	ISCSI_BARRED,
};

bool iscsi_initiator_group_exists(int32_t tag);
enum iscsi_verdict iscsi_initiator_group_judge(int32_t tag, const struct iscsi_visitor *visitor);
void iscsi_initiator_groups_describe(struct api_sink *sink);
void iscsi_initiator_groups_clear(void);

/* portal_groups.c */
struct iscsi_portal {
	struct iscsi_portal_group *group;
	struct sockaddr_storage address;
	char host[sizeof(struct network_name)]; /* IPv6 in brackets */
	char port[8];
	int fd;
	struct acceptor acceptor; /* once the group has started */
};

struct iscsi_portal_group {
	uint16_t tag;
	bool is_private;
	bool has_started;
	bool has_auth;
	struct api_iscsi_auth discovery_auth;
	TAILQ_ENTRY(iscsi_portal_group) link;
	size_t count;
	struct iscsi_portal portals[];
};

extern TAILQ_HEAD(iscsi_portal_group_list, iscsi_portal_group) iscsi_portal_groups;
struct iscsi_portal_group *iscsi_portal_group_look_up(uint16_t tag);
void iscsi_portal_groups_describe(struct api_sink *sink);
void iscsi_portal_groups_bequeath(struct heritage *heritage);
void iscsi_portal_groups_clear(void);

/* nodes.c */
struct iscsi_node {
	struct scsi_target scsi; /* has its name, and an ID that rises along the list */
	struct iscsi_name folded_name;
	char alias[ISCSI_TEXT_MAX + 1];
	uint32_t queue_depth;
	struct api_iscsi_auth auth;
	bool header_digest;
	bool data_digest;
	struct api_iscsi_map_list maps;		      /* their groups may be missing */
	uint8_t inherited_luns[SCSI_LUNS_MAX / NBBY]; /* those that the predecessor served */
	unsigned int references;
	struct name_entry entry;
	TAILQ_ENTRY(iscsi_node) link;
};

extern TAILQ_HEAD(iscsi_node_list, iscsi_node) iscsi_nodes;
struct iscsi_node *iscsi_node_look_up(const char *name);
struct setting_key iscsi_node_setting(const struct iscsi_node *node);
bool iscsi_node_admits(const struct iscsi_node *node, const struct iscsi_visitor *visitor);
void iscsi_node_unref(struct iscsi_node *node);
void iscsi_node_destroy_await(struct iscsi_node *node);
/* Either tag may be 0, which no map has. */
void iscsi_nodes_forget_group(uint16_t portal_tag, int32_t initiator_tag);
void iscsi_nodes_describe(struct api_sink *sink);

/* luns.c */
extern const struct scsi_target_ops iscsi_target_ops;
/* As iscsi_lun_add(), but does not tell the state. */
int iscsi_lun_attach(struct iscsi_node *node, const struct api_iscsi_target_node_add_lun *params,
		     uint32_t *lun, struct error *error);
struct setting_key iscsi_lun_setting(const struct iscsi_node *node, uint32_t lun);
void iscsi_lun_keep(const struct scsi_unit *unit);

/* target.c. Whether initiators who are turned away should try again, since more is to come. */
bool iscsi_is_starting(void);
bool iscsi_is_half_configured(void);
bool iscsi_node_is_returning(const struct iscsi_node *node);
