/*
 * SCSI disks (SAM-5, SPC-4 and SBC-3), apart from any transport.
 *
 * A target has logical units, and initiators reach it through nexuses. The control thread owns all
 * three. A nexus's commands belong to its one reactor; scsi/command.h has those.
 */
#pragma once

#include "bdev/bdev.h"
#include "bdev/reservation_keeper.h"

enum { SCSI_LUNS_MAX = 256, SCSI_NAME_MAX = 223, SCSI_PORT_NAME_MAX = SCSI_NAME_MAX + 17 };

struct scsi_command;
struct scsi_management;
struct scsi_target;
struct scsi_unit;

/* Numbered as in SPC-4, table 444. */
enum scsi_protocol { SCSI_PROTOCOL_ISCSI = 5, SCSI_PROTOCOL_SAS = 6 };

/* All are optional. */
struct scsi_target_ops {
	/* Its device is going, and it is removed next. Says whether it is expected back. */
	bool (*unit_lost)(struct scsi_unit *unit);
	/* Its size has changed, or whether it is read-only. Initiators get a unit attention too. */
	void (*unit_changed)(struct scsi_unit *unit);
	/* Tells the state of it, with scsi_reservations_to_keep(). Without this, none persist. */
	void (*keep_unit)(struct scsi_unit *unit);
	/* Whether a unit that is not there is still expected. See scsi_target_review(). */
	bool (*is_expected)(const struct scsi_target *target, uint32_t lun);
};

struct scsi_target {
	/* Fixed. */
	const struct scsi_target_ops *ops;
	enum scsi_protocol protocol;
	char name[SCSI_NAME_MAX + 1];
	unsigned int id;

	struct scsi_unit *_Atomic units[SCSI_LUNS_MAX]; /* a reactor may use one for a turn */
	atomic_bool is_expected[SCSI_LUNS_MAX];
	struct timer review;
	TAILQ_HEAD(, scsi_nexus) nexuses;
	struct reservation_orphans orphans;
	unsigned int units_going;
	TAILQ_ENTRY(scsi_target) link;
};

struct scsi_unit {
	/* Fixed. */
	struct scsi_target *target;
	struct bdev_claim claim;
	uint32_t lun;
	uint64_t serial; /* tells it from an earlier unit of the same number */
	bool can_persist;

	/* Written by the control thread, for reactors to read. */
	const struct scsi_nexus *_Atomic reserver; /* by RESERVE; only ever compared */
	struct reservation_keeper reservations;

	TAILQ_HEAD(, scsi_command) requests;
	bool was_read_only;
	bool is_serving;
	bool is_going;
};

/*
 * On the nexus's reactor. None is called from inside a function of scsi/command.h, but as it says.
 */
struct scsi_nexus_ops {
	/* A command for which scsi_execute() returned false has its status. */
	void (*done)(struct scsi_command *command);
	/*
	 * A command that has begun, but not been executed, is aborted and has its status. It must
	 * not be executed now. The transport may finish it, and no other, in this call.
	 */
	void (*withdraw)(struct scsi_command *command);
	void (*managed)(struct scsi_management *management);
};

struct scsi_nexus {
	/* Set by the transport, and fixed while it is open. */
	const struct scsi_nexus_ops *ops;
	struct reactor *reactor;
	char initiator_port[SCSI_PORT_NAME_MAX + 1]; /* reservations go by this and the next */
	uint16_t target_port;			     /* from 1 */

	struct scsi_target *target;
	struct uuid registrant;
	_Atomic uint16_t
		attentions[SCSI_LUNS_MAX];   /* the control thread sets, the reactor clears */
	TAILQ_HEAD(, scsi_command) commands; /* the reactor's */
	TAILQ_ENTRY(scsi_nexus) link;
	bool to_be_fenced;
};

/* It lies in the transport's own object. A longer name is cut short. */
void scsi_target_init(struct scsi_target *target, const char *name, enum scsi_protocol protocol,
		      const struct scsi_target_ops *ops);
/* Removes its units. It may be freed once this has returned and its nexuses are closed. */
void scsi_target_clear_await(struct scsi_target *target);
/*
 * Asks which absent units are expected, and goes on asking while any is. Those report that they are
 * not ready, since a host takes any other for lost for good.
 */
void scsi_target_review(struct scsi_target *target);
/* Those that have a unit. */
void scsi_targets_report(struct arena *arena, struct api_scsi_device_list *report);

static inline struct scsi_unit *scsi_unit_at(const struct scsi_target *target, uint32_t lun)
{
	return lun < SCSI_LUNS_MAX ? target->units[lun] : NULL;
}

struct scsi_unit_options {
	uint32_t lun;
	const char *bdev_name;
	const char *owner;				  /* as for bdev_claim() */
	struct uuid bdev_uuid;				  /* optional: see bdev_lasting_origin() */
	const struct api_scsi_reservations *reservations; /* optional */
};

int scsi_unit_add(struct scsi_target *target, const struct scsi_unit_options *options,
		  struct error *error);
/* Its number is free at once. Its commands end, and the claim is released. */
void scsi_unit_remove_await(struct scsi_unit *unit);

/* Each says whether there are any. */
bool scsi_reservations_report(const struct scsi_unit *unit, struct arena *arena,
			      struct api_scsi_reservations *report);
bool scsi_reservations_to_keep(const struct scsi_unit *unit, struct arena *arena,
			       struct api_scsi_reservations *kept);
/* They follow the transport's own heirloom for the target, which is then given as `owner`. */
void scsi_reservations_bequeath(const struct scsi_target *target, struct heritage *heritage);
int scsi_reservations_inherit(struct scsi_target *target, const struct heirloom *owner,
			      struct error *error);

/* Every unit then reports a reset to it, once. */
void scsi_nexus_open(struct scsi_nexus *nexus, struct scsi_target *target);
/* It has no command and no task management left. What it has taken by RESERVE is released. */
void scsi_nexus_close(struct scsi_nexus *nexus);
