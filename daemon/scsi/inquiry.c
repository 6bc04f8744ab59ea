/* What a disk says of itself: INQUIRY, READ CAPACITY and REPORT LUNS. */
#include <stdio.h>
#include <string.h>

#include "scsi/internal.h"

enum {
	EVPD = 0x01,
	NOT_CONNECTED = 0x20,
	NO_UNIT_HERE = 0x7f,
	PAGE_HEADER_BYTES = 4,
	PAGE_ROOM = 1024
};

/* Each fills a zeroed page after its header, and returns where it ends. */
typedef size_t page_writer(uint8_t *page, const struct scsi_command *command,
			   const struct scsi_unit *unit);

static page_writer list_pages;

static size_t serial_number(uint8_t *page, const struct scsi_command *command,
			    const struct scsi_unit *unit)
{
	const uint8_t *uuid = unit->claim.bdev->uuid.bytes;

	return PAGE_HEADER_BYTES +
	       (size_t)snprintf((char *)page + PAGE_HEADER_BYTES, PAGE_ROOM - PAGE_HEADER_BYTES,
				"%016" PRIx64 "%016" PRIx64, load_be64(uuid), load_be64(uuid + 8));
}

/* SPC-4, 7.8.6. `kind` has the protocol, the code set, the association and the type. */
static uint8_t *add_designator(uint8_t *at, uint16_t kind, const void *bytes, size_t count)
{
	store_be16(at, kind);
	at[3] = (uint8_t)count;
	return mempcpy(at + 4, bytes, count);
}

/*
 * Hosts join paths by the unit's designator. Given two, udev and multipath would each prefer
 * another.
 */
static size_t identification(uint8_t *page, const struct scsi_command *command,
			     const struct scsi_unit *unit)
{
	enum { UNIT_NAA = 0x0103, PORT_NUMBER = 0x0194 };
	enum { PORT_NAME = 0x0398, TARGET_NAME = 0x03a8, LOCALLY_ASSIGNED = 0x30 };
	const struct scsi_target *target = unit->target;
	uint16_t protocol = (uint16_t)(target->protocol << 12), port = command->nexus->target_port;
	struct uuid naa = uuid_derive(unit->claim.bdev->uuid, "naa");
	uint8_t *at = page + PAGE_HEADER_BYTES;
	char name[SCSI_NAME_MAX + 16] = {0};

	naa.bytes[0] = LOCALLY_ASSIGNED | (naa.bytes[0] & 0x0f);
	at = add_designator(at, UNIT_NAA, naa.bytes, 8);
	at = add_designator(at, protocol | PORT_NUMBER, (uint8_t[4]){0, 0, port >> 8, port & 0xff},
			    4);
	if (target->protocol != SCSI_PROTOCOL_ISCSI)
		return (size_t)(at - page);
	snprintf(name, sizeof(name), "%s", target->name);
	at = add_designator(at, protocol | TARGET_NAME, name, roundup(strlen(name) + 1, 4));
	snprintf(name, sizeof(name), "%s,t,0x%04x", target->name, port);
	at = add_designator(at, protocol | PORT_NAME, name, roundup(strlen(name) + 1, 4));
	return (size_t)(at - page);
}

static uint32_t blocks_per_physical(const struct bdev *bdev)
{
	uint32_t blocks = bdev->physical_block_size / bdev->block_size;

	return blocks && powerof2(blocks) && blocks <= INT16_MAX ? blocks : 1;
}

/* SBC-3, 6.6.3. */
static size_t block_limits(uint8_t *page, const struct scsi_command *command,
			   const struct scsi_unit *unit)
{
	enum { WRITE_SAME_NEEDS_A_COUNT = 0x01 };
	const struct bdev *bdev = unit->claim.bdev;

	page[4] = WRITE_SAME_NEEDS_A_COUNT;
	page[5] = (uint8_t)scsi_compare_and_write_max_blocks(bdev);
	store_be16(page + 6, (uint16_t)blocks_per_physical(bdev));
	store_be32(page + 8, SCSI_MAX_TRANSFER_BYTES / bdev->block_size);
	if (bdev->can_unmap) {
		store_be32(page + 20, UNMAP_MAX_BLOCKS);
		store_be32(page + 24, UNMAP_MAX_DESCRIPTORS);
		store_be32(page + 28, blocks_per_physical(bdev));
	}
	store_be64(page + 36, scsi_write_same_max_blocks(bdev));
	return 64;
}

static size_t characteristics(uint8_t *page, const struct scsi_command *command,
			      const struct scsi_unit *unit)
{
	enum { DOES_NOT_ROTATE = 1 };

	store_be16(page + 4, DOES_NOT_ROTATE);
	return 64;
}

/* SBC-3, 6.6.4. */
static size_t provisioning(uint8_t *page, const struct scsi_command *command,
			   const struct scsi_unit *unit)
{
	enum { BY_UNMAP_AND_WRITE_SAME = 0xe0, READS_ZEROES = 0x04, THIN = 2 };
	const struct bdev *bdev = unit->claim.bdev;

	if (bdev->can_unmap) {
		page[5] = BY_UNMAP_AND_WRITE_SAME |
			  (scsi_unmap_gives_zeroes(bdev) ? READS_ZEROES : 0);
		page[6] = THIN;
	}
	return 8;
}

static const struct {
	uint8_t code;
	page_writer *write;
} pages[] = {
	{0x00, list_pages},   {0x80, serial_number},   {0x83, identification},
	{0xb0, block_limits}, {0xb1, characteristics}, {0xb2, provisioning},
};

static size_t list_pages(uint8_t *page, const struct scsi_command *command,
			 const struct scsi_unit *unit)
{
	size_t count = unit ? ARRAY_SIZE(pages) : 1;

	for (size_t i = 0; i < count; i++)
		page[PAGE_HEADER_BYTES + i] = pages[i].code;
	return PAGE_HEADER_BYTES + count;
}

static uint8_t presence(const struct scsi_command *command, const struct scsi_unit *unit)
{
	if (unit)
		return 0;
	return scsi_unit_is_expected(command->nexus->target, command->lun) ? NOT_CONNECTED
									   : NO_UNIT_HERE;
}

/* SPC-4, 6.6.2. */
static enum scsi_next standard_data(struct scsi_command *command, const struct scsi_unit *unit)
{
	enum { SPC_4 = 6, HIERARCHICAL = 0x12, MULTIPLE_PORTS = 0x10, QUEUES = 0x02 };
	static const char names[28] = "BASALT  Disk            0001";
	bool is_iscsi = command->nexus->target->protocol == SCSI_PROTOCOL_ISCSI;
	const uint16_t standards[] = {0x00a0, 0x0460, 0x04c0, is_iscsi ? 0x0960 : 0};
	uint8_t data[96] = {
		presence(command, unit),       0,     SPC_4, HIERARCHICAL, sizeof(data) - 5, 0,
		is_iscsi ? MULTIPLE_PORTS : 0, QUEUES};

	memcpy(data + 8, names, sizeof(names));
	for (size_t i = 0; i < ARRAY_SIZE(standards); i++)
		store_be16(data + 58 + 2 * i, standards[i]);
	return scsi_reply(command, data, sizeof(data));
}

bool scsi_prepare_inquiry(struct scsi_command *command, const struct scsi_unit *unit)
{
	return scsi_expect_reply(command, load_be16(command->cdb + 3));
}

enum scsi_next scsi_inquiry(struct scsi_command *command, const struct scsi_unit *unit)
{
	uint8_t code = command->cdb[2], page[PAGE_ROOM] = {presence(command, unit), code};

	if (!(command->cdb[1] & EVPD) && code == 0)
		return standard_data(command, unit);
	for (size_t i = 0; command->cdb[1] & EVPD && i < (unit ? ARRAY_SIZE(pages) : 1); i++) {
		if (pages[i].code != code)
			continue;

		size_t end = pages[i].write(page, command, unit);
		store_be16(page + 2, (uint16_t)(end - PAGE_HEADER_BYTES));
		return scsi_reply(command, page, end);
	}
	scsi_fail_field(command, 2);
	return NEXT_END;
}

bool scsi_prepare_capacity(struct scsi_command *command, const struct scsi_unit *unit)
{
	return scsi_expect_reply(
		command, command->cdb[0] == OP_READ_CAPACITY_10 ? 8 : load_be32(command->cdb + 10));
}

/* SBC-3, 5.15 and 5.16. */
enum scsi_next scsi_capacity(struct scsi_command *command, const struct scsi_unit *unit)
{
	enum { PROVISIONED = 0x80, READS_ZEROES = 0x40 };
	const struct bdev *bdev = unit->claim.bdev;
	uint64_t last = MAX(LOAD_RELAXED(&bdev->block_count), 1) - 1;
	uint8_t data[32] = {0};

	if (command->cdb[0] == OP_READ_CAPACITY_10) {
		store_be32(data, (uint32_t)MIN(last, UINT32_MAX));
		store_be32(data + 4, bdev->block_size);
		return scsi_reply(command, data, 8);
	}
	store_be64(data, last);
	store_be32(data + 8, bdev->block_size);
	data[13] = (uint8_t)__builtin_ctz(blocks_per_physical(bdev));
	data[14] = (bdev->can_unmap ? PROVISIONED : 0) |
		   (scsi_unmap_gives_zeroes(bdev) ? READS_ZEROES : 0);
	return scsi_reply(command, data, sizeof(data));
}

bool scsi_prepare_report_luns(struct scsi_command *command, const struct scsi_unit *unit)
{
	return command->cdb[2] <= 2 ? scsi_expect_reply(command, load_be32(command->cdb + 6))
				    : scsi_fail_field(command, 2);
}

/* SPC-4, 6.33. */
enum scsi_next scsi_report_luns(struct scsi_command *command, const struct scsi_unit *unit)
{
	enum { ONLY_WELL_KNOWN = 1 };
	uint8_t list[1 + SCSI_LUNS_MAX][8] = {0};
	uint32_t count = 0;

	/* First, so that a change from here on is told of again. */
	scsi_attention_clear_everywhere(command->nexus, ATTENTION_LUNS_CHANGED);
	for (uint32_t lun = 0; lun < SCSI_LUNS_MAX && command->cdb[2] != ONLY_WELL_KNOWN; lun++)
		if (scsi_unit_at(command->nexus->target, lun) ||
		    scsi_unit_is_expected(command->nexus->target, lun))
			list[++count][1] = (uint8_t)lun;
	store_be32(list[0], count * (uint32_t)sizeof(*list));
	return scsi_reply(command, list, (1 + count) * sizeof(*list));
}
