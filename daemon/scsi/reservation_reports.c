/* PERSISTENT RESERVE IN (SPC-4, 6.15), from the table that the control thread has published. */
#include <stdio.h>
#include <string.h>

#include "scsi/internal.h"

enum { HEADER_BYTES = 8 };

bool scsi_prepare_reserve_in(struct scsi_command *command, const struct scsi_unit *unit)
{
	return unit->reserver ? scsi_conflict(command)
			      : scsi_expect_reply(command, load_be16(command->cdb + 7));
}

static enum scsi_next end_list(struct scsi_command *command, const struct reservations *table,
			       size_t end)
{
	uint8_t header[HEADER_BYTES];

	store_be32(header, table->generation);
	store_be32(header + 4, (uint32_t)(end - HEADER_BYTES));
	scsi_reply_put(command, 0, header, sizeof(header));
	return scsi_reply_end(command, end);
}

enum scsi_next scsi_read_keys(struct scsi_command *command, const struct scsi_unit *unit)
{
	const struct reservations *table = reservations_in_force(&unit->reservations);
	size_t end = HEADER_BYTES;

	for (unsigned int i = 0; i < table->count; i++, end += sizeof(uint64_t))
		scsi_reply_put(command, end, &(uint64_t){htobe64(table->registrants[i].key)},
			       sizeof(uint64_t));
	return end_list(command, table, end);
}

/* One that all registrants hold has the key 0. */
enum scsi_next scsi_read_reservation(struct scsi_command *command, const struct scsi_unit *unit)
{
	const struct reservations *table = reservations_in_force(&unit->reservations);
	uint8_t entry[16] = {[13] = scsi_type_from_table(table->type)};

	for (unsigned int i = 0; i < table->count; i++)
		if (uuid_equal(table->registrants[i].host, table->holder))
			store_be64(entry, table->registrants[i].key);
	scsi_reply_put(command, HEADER_BYTES, entry, sizeof(entry));
	return end_list(command, table, HEADER_BYTES + (table->type ? sizeof(entry) : 0));
}

enum scsi_next scsi_report_capabilities(struct scsi_command *command, const struct scsi_unit *unit)
{
	enum { GOES_WITH_RESERVE = 0x10, HAS_TYPES = 0x80, ALLOWS_QUERIES = 0x30 };
	const uint8_t data[8] = {
		0,
		sizeof(data),
		GOES_WITH_RESERVE | unit->can_persist,
		HAS_TYPES | ALLOWS_QUERIES | reservations_in_force(&unit->reservations)->persistent,
		0xea, /* all six types */
		0x01,
	};

	return scsi_reply(command, data, sizeof(data));
}

/* SPC-4, 7.6.4. Returns its length. */
static size_t write_transport_id(uint8_t *at, enum scsi_protocol protocol, const char *name,
				 struct uuid registrant)
{
	enum { SHORTEST = 24, WITH_ISID = 0x40 };
	size_t length = MAX(4 + roundup(strlen(name) + 1, 4), SHORTEST);

	if (protocol != SCSI_PROTOCOL_ISCSI) {
		at[0] = (uint8_t)protocol;
		memcpy(at + 4, registrant.bytes, 8);
		return SHORTEST;
	}
	at[0] = WITH_ISID | protocol;
	store_be16(at + 2, (uint16_t)(length - 4));
	snprintf((char *)at + 4, length - 4, "%s", name);
	return length;
}

enum scsi_next scsi_read_full_status(struct scsi_command *command, const struct scsi_unit *unit)
{
	enum { FIXED_BYTES = 24 };
	const struct reservations *table = reservations_in_force(&unit->reservations);
	size_t end = HEADER_BYTES;

	for (unsigned int i = 0; i < table->count; i++) {
		const struct registrant *registrant = &table->registrants[i];
		const struct scsi_port *port = &scsi_ports_of(table)[i];
		uint8_t entry[FIXED_BYTES + 8 + sizeof(port->initiator)] = {0};
		size_t id_bytes = write_transport_id(entry + FIXED_BYTES, unit->target->protocol,
						     port->initiator, registrant->host);

		store_be64(entry, registrant->key);
		entry[12] = reservations_held_by(table, registrant->host);
		entry[13] = entry[12] ? scsi_type_from_table(table->type) : 0;
		store_be16(entry + 18, port->target);
		store_be32(entry + 20, (uint32_t)id_bytes);
		scsi_reply_put(command, end, entry, FIXED_BYTES + id_bytes);
		end += FIXED_BYTES + id_bytes;
	}
	return end_list(command, table, end);
}
