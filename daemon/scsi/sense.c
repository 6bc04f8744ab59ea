/* Sense data (SPC-4, 4.5), and the unit attentions that wait to become it (SAM-5, 5.14). */
#include <string.h>

#include "scsi/internal.h"

enum { CURRENT_FIXED = 0x70, INFORMATION_IS_VALID = 0x80, POINTS_INTO_CDB = 0xc0 };

static void format(uint8_t bytes[SCSI_SENSE_BYTES], uint32_t sense, uint32_t detail)
{
	memset(bytes, 0, SCSI_SENSE_BYTES);
	bytes[0] = CURRENT_FIXED;
	bytes[2] = (uint8_t)(sense >> 16);
	bytes[7] = SCSI_SENSE_BYTES - 8;
	store_be16(bytes + 12, (uint16_t)sense);
	if (detail && sense == SENSE_MISCOMPARE) {
		bytes[0] |= INFORMATION_IS_VALID;
		store_be32(bytes + 3, detail - 1);
	} else if (detail) {
		bytes[15] = POINTS_INTO_CDB;
		store_be16(bytes + 16, (uint16_t)(detail - 1));
	}
}

void scsi_write_sense(const struct scsi_command *command, uint8_t sense[SCSI_SENSE_BYTES])
{
	format(sense, command->sense, command->sense_detail);
}

void scsi_attention_raise(struct scsi_nexus *nexus, uint32_t lun, enum scsi_attention attention)
{
	nexus->attentions[lun] |= 1U << attention;
}

void scsi_attention_raise_for_all(const struct scsi_unit *unit, enum scsi_attention attention)
{
	struct scsi_nexus *nexus;

	TAILQ_FOREACH(nexus, &unit->target->nexuses, link)
		scsi_attention_raise(nexus, unit->lun, attention);
}

void scsi_attention_clear_everywhere(struct scsi_nexus *nexus, enum scsi_attention attention)
{
	for (uint32_t lun = 0; lun < SCSI_LUNS_MAX; lun++)
		if (LOAD_RELAXED(&nexus->attentions[lun]) & 1U << attention)
			nexus->attentions[lun] &= ~(1U << attention);
}

enum scsi_sense scsi_attention_take(struct scsi_nexus *nexus, uint32_t lun,
				    enum scsi_attention limit)
{
	static const uint32_t senses[] = {
		[ATTENTION_POWER_ON] = 0x062900,
		[ATTENTION_UNIT_RESET] = 0x062903,
		[ATTENTION_NEXUS_LOSS] = 0x062907,
		[ATTENTION_RESERVATIONS_PREEMPTED] = 0x062a03,
		[ATTENTION_RESERVATIONS_RELEASED] = 0x062a04,
		[ATTENTION_REGISTRATIONS_PREEMPTED] = 0x062a05,
		[ATTENTION_CAPACITY_CHANGED] = 0x062a09,
		[ATTENTION_MODE_CHANGED] = 0x062a01,
		[ATTENTION_LUNS_CHANGED] = 0x063f0e,
	};
	unsigned int pending = nexus->attentions[lun] & ((1U << limit) - 1);

	if (!pending)
		return SENSE_NONE;

	enum scsi_attention first = __builtin_ctz(pending);
	nexus->attentions[lun] &= ~(1U << first);
	/* It is about the target, so one unit tells of it for all. */
	if (first == ATTENTION_LUNS_CHANGED)
		scsi_attention_clear_everywhere(nexus, first);
	return senses[first];
}

bool scsi_prepare_request_sense(struct scsi_command *command, const struct scsi_unit *unit)
{
	return scsi_expect_reply(command, command->cdb[4]);
}

enum scsi_next scsi_request_sense(struct scsi_command *command, const struct scsi_unit *unit)
{
	uint8_t reply[SCSI_SENSE_BYTES];

	format(reply,
	       unit ? scsi_attention_take(command->nexus, command->lun, ATTENTION_LUNS_CHANGED + 1)
		    : scsi_absence(command),
	       0);
	return scsi_reply(command, reply, sizeof(reply));
}
