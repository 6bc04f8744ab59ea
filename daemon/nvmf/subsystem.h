/*
 * The target's object graph, owned by the control thread. Reactors read only the atomic members
 * and those marked as fixed.
 */
#pragma once

#include "auth/chap.h"
#include "auth/keyring.h"
#include "bdev/bdev.h"
#include "bdev/reservation_keeper.h"
#include "nvmf/nvmf.h"
#include "nvmf/transport.h"
#include "state/setting.h"

enum {
	NVMF_NAMESPACES_MAX = 4096,
	/* Groups in use at once. With more, the ANA log would pass the default transfer limit. */
	NVMF_ANA_GROUPS_MAX = 2048,
};

/* A host that sees a restricted namespace. */
struct nvmf_viewer {
	struct name_entry entry;
	TAILQ_ENTRY(nvmf_viewer) link;
	char nqn[];
};

struct nvmf_namespace {
	struct bdev_claim claim; /* its bdev is fixed */
	uint64_t serial;	 /* fixed; tells it from others that have had its ID */
	bool restricted;	 /* fixed; only its viewers see it */
	struct reservation_keeper reservations;
	_Atomic uint32_t ana_group;
	uint32_t id;
	struct nvmf_subsystem *subsystem;
	struct uuid uuid;
	uint8_t nguid[16];
	uint8_t eui64[8];
	bool uuid_given;
	bool nguid_given;
	bool is_going;

	struct name_map viewer_names;
	TAILQ_HEAD(, nvmf_viewer) viewers;
	size_t viewer_count;

	char *ptpl_file;
	char *real_ptpl_file;
	struct name_entry by_file;
	struct nvmf_request_list reservation_requests;
	struct deferred reserve;
	bool is_reserving;
};

/* A subsystem's presence on a port. It lasts until it is removed and no controller refers to it. */
struct nvmf_listener {
	struct nvmf_port *port;
	TAILQ_ENTRY(nvmf_listener) link;
	unsigned int references;
	bool secure;
	uint64_t ana_changes;
	enum api_ana_state usual_state; /* the last that was given to all groups */
	_Atomic uint8_t ana_states[];	/* by group, with ANA reporting; an enum api_ana_state */
};

struct nvmf_host {
	struct name_entry entry;
	TAILQ_ENTRY(nvmf_host) link;
	struct keys keys;
	uint64_t serial; /* tells it from any other host, in any subsystem */
	char nqn[];
};

struct nvmf_referral {
	TAILQ_ENTRY(nvmf_referral) link;
	struct nvme_address address;
	bool secure_channel;
	char nqn[NVME_NQN_MAX + 1];
};

/* It lasts until it is deleted and no controller or task refers to it. */
struct nvmf_subsystem {
	struct name_entry entry;
	TAILQ_ENTRY(nvmf_subsystem) link;
	unsigned int references;

	/* Fixed. */
	char nqn[NVME_NQN_MAX + 1];
	char serial_number[21];
	char model_number[41];
	bool is_discovery;
	bool ana_reporting;
	uint16_t min_controller_id;
	uint16_t max_controller_id;
	uint32_t max_unmap_blocks;
	uint8_t max_zeroes_shift;
	uint32_t max_namespaces;

	/* After an upgrade, until its devices are attached again. What lacks a namespace waits. */
	atomic_bool is_returning;
	bool described; /* during nvmf_describe() */
	bool allow_any_host;
	struct name_map host_names;
	TAILQ_HEAD(, nvmf_host) hosts;
	size_t host_count;
	TAILQ_HEAD(, nvmf_listener) listeners;
	size_t listener_count;
	TAILQ_HEAD(, nvmf_controller) controllers;
	uint16_t last_controller_id;
	uint16_t *ana_members; /* by group */
	uint32_t ana_groups_used;
	uint64_t ana_changes;
	struct reservation_orphans orphans;
	struct nvmf_traffic past_traffic;	     /* of the hosts that have left */
	struct nvmf_namespace *_Atomic namespaces[]; /* by ID, less one */
};

/* The discovery subsystem is the first. */
extern TAILQ_HEAD(nvmf_subsystem_list, nvmf_subsystem) nvmf_subsystems;
/* In order of ID. A port that has no listener stays until its last queue has gone. */
extern TAILQ_HEAD(nvmf_port_list, nvmf_port) nvmf_ports;
extern TAILQ_HEAD(nvmf_referral_list, nvmf_referral) nvmf_referrals;
extern uint64_t nvmf_discovery_generation;
extern uint32_t nvmf_max_subsystems;
extern struct chap_policy nvmf_chap_policy;

/* Signalled when a queue or a controller has been freed. */
extern struct event nvmf_queue_gone;

struct nvmf_subsystem *nvmf_subsystem_look_up(const char *nqn);
void nvmf_subsystem_unref(struct nvmf_subsystem *subsystem);
/* The same as deleting, but the discovery subsystem too. */
void nvmf_subsystem_destroy_await(struct nvmf_subsystem *subsystem);
void nvmf_subsystem_describe(const struct nvmf_subsystem *subsystem, struct api_sink *sink);

static inline struct setting_key nvmf_subsystem_setting(const struct nvmf_subsystem *subsystem)
{
	return setting_key(SETTING_SUBSYSTEM, subsystem->nqn);
}

struct setting_key nvmf_namespace_setting(const struct nvmf_subsystem *subsystem, uint32_t nsid);
/* Each tells the state what the object is like now. */
void nvmf_subsystem_keep(const struct nvmf_subsystem *subsystem);
void nvmf_namespace_keep(const struct nvmf_namespace *namespace);
/* False once it is on its way out, when nothing more of it may be kept. */
bool nvmf_namespace_is_wanted(const struct nvmf_namespace *namespace);

/* Any thread may ask; a reactor may use the answer for one turn. */
static inline struct nvmf_namespace *nvmf_namespace_at(const struct nvmf_subsystem *subsystem,
						       uint32_t nsid)
{
	if (nsid - 1 >= subsystem->max_namespaces)
		return NULL;
	return atomic_load_explicit(&subsystem->namespaces[nsid - 1], memory_order_acquire);
}

struct nvmf_hex {
	char text[33];
};

/* Empty if the identifier is all zeroes. */
struct nvmf_hex nvmf_to_hex(const uint8_t *bytes, size_t size);

int nvmf_namespace_find(const struct nvmf_subsystem *subsystem, uint32_t nsid,
			struct nvmf_namespace **namespace, struct error *error);
void nvmf_namespaces_clear_await(struct nvmf_subsystem *subsystem);

void nvmf_viewers_describe(const struct nvmf_namespace *namespace, struct api_sink *sink);
/* Those that are lost come back with the namespace. */
void nvmf_viewers_clear(struct nvmf_namespace *namespace, bool are_lost);

/* `file` is NULL without a ptpl_file. Close them even after a failure. */
int nvmf_reservations_open(struct nvmf_namespace *namespace, const struct api_namespace *params,
			   const struct nvmf_ptpl_file *file, struct error *error);
/* For a namespace that is going: returns when no reservation command has it. */
void nvmf_reservations_quiet_await(const struct nvmf_namespace *namespace);
/* Its device is going, and they must hold again if that returns by itself. */
void nvmf_reservations_set_aside(const struct nvmf_namespace *namespace);
/* All but the subsystem's heirloom itself, which must come first. */
void nvmf_reservations_bequeath(const struct nvmf_subsystem *subsystem, struct heritage *heritage);
int nvmf_reservations_inherit(struct nvmf_subsystem *subsystem, const struct heirloom *owner,
			      struct error *error);
void nvmf_reservations_close(struct nvmf_namespace *namespace);
bool nvmf_reservations_can_persist(const struct nvmf_namespace *namespace);
/* Saves a copy if it must, and then puts that in force. */
enum nvme_status nvmf_reservations_replace_await(struct nvmf_namespace *namespace,
						 const struct reservations *wanted);

bool nvmf_subsystem_admits(struct nvmf_subsystem *subsystem, const char *host_nqn);
/* NULL if it is not on the list. */
struct nvmf_host *nvmf_host_look_up(struct nvmf_subsystem *subsystem, const char *nqn);
bool nvmf_host_is_missing(const struct nvmf_subsystem *subsystem, const char *nqn);
void nvmf_host_describe(const struct nvmf_subsystem *subsystem, const struct nvmf_host *host,
			struct api_sink *sink);
bool nvmf_any_host_has_psk(void);
void nvmf_hosts_clear(struct nvmf_subsystem *subsystem);

struct nvmf_listener *nvmf_listener_on(const struct nvmf_subsystem *subsystem,
				       const struct nvmf_port *port);
bool nvmf_listener_is_missing(const struct nvmf_subsystem *subsystem, const struct nvmf_port *port);
void nvmf_listener_destroy(struct nvmf_subsystem *subsystem, struct nvmf_listener *listener);
void nvmf_listener_unref(struct nvmf_listener *listener);
void nvmf_listener_describe(const struct nvmf_subsystem *subsystem,
			    const struct nvmf_listener *listener, struct api_sink *sink);

/* Each counts one listener. The last to leave closes the port and its connections. */
int nvmf_port_join(const struct nvme_address *address, struct nvmf_port **port,
		   struct error *error);
void nvmf_port_leave(struct nvmf_port *port);
void nvmf_port_stop_listening(struct nvmf_port *port);

struct nvmf_port_name {
	char text[sizeof(struct nvme_address_text) + 8];
};

struct nvmf_port_name nvmf_port_name(const struct nvme_address *address);
/* Ends the I/O queues of every port in good order, and admits no new connection. */
void nvmf_ports_drain_await(void);
void nvmf_ports_gone_await(void);
void nvmf_port_forget_queue(struct nvmf_queue *queue);

/* Fails unless it has been created. */
int nvmf_transport_find(enum nvmf_trtype type, const struct nvmf_transport **transport,
			struct error *error);
void nvmf_transports_report_stats(struct reactor *reactor, struct arena *arena,
				  struct api_poll_group_transport_list *report);
void nvmf_transports_describe(struct api_sink *sink);

/* Where a queue runs, once its kind is known and when it has gone. */
void nvmf_placement_connected(const struct nvmf_queue *queue);
void nvmf_placement_gone(const struct nvmf_queue *queue);

/* Tells the discovery controllers of the hosts that `subsystem` admits, or of all if it is NULL. */
void nvmf_discovery_changed(struct nvmf_subsystem *subsystem);
void nvmf_discovery_changed_for(const char *host_nqn);
int nvmf_discovery_set_filter(const char *filter, struct error *error);

struct nvmf_filter_text {
	char text[64];
};

struct nvmf_filter_text nvmf_discovery_filter(void);
void nvmf_referrals_describe(struct api_sink *sink);
void nvmf_referrals_clear(void);
