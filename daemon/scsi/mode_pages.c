/* MODE SENSE and MODE SELECT (SPC-4, 7.5; SBC-3, 6.4). No parameter can be changed. */
#include <string.h>

#include "scsi/internal.h"

enum { ERROR_RECOVERY = 0x01, CACHING = 0x08, CONTROL = 0x0a, EXCEPTIONS = 0x1c, ALL_PAGES = 0x3f };
enum { CURRENT, CHANGEABLE, DEFAULT, SAVED };
enum { NO_DESCRIPTOR = 0x08, LONG_DESCRIPTOR = 0x10, ALL_SUBPAGES = 0xff };

struct page {
	uint8_t bytes[20];
};

static size_t page_length(const struct page *page)
{
	return 2 + (size_t)page->bytes[1];
}

/* Its code is 0 if there is no such page. */
static struct page current_page(uint8_t code, const struct bdev *bdev)
{
	enum { WRITE_CACHE = 0x04, NO_LOG_SAVING = 0x02, REORDERS = 0x10, REPORTS_ABORTS = 0x40 };
	enum { NO_EXCEPTIONS = 0x08 };

	switch (code) {
	case ERROR_RECOVERY:
		return (struct page){{code, 10}};
	case CACHING:
		return (struct page){{code, 18, bdev->volatile_cache ? WRITE_CACHE : 0}};
	case CONTROL:
		return (struct page){
			{code, 10, NO_LOG_SAVING, REORDERS, 0, REPORTS_ABORTS, [8] = 0xff, 0xff}};
	case EXCEPTIONS:
		return (struct page){{code, 10, NO_EXCEPTIONS}};
	default:
		return (struct page){0};
	}
}

static bool is_short(const struct scsi_command *command)
{
	return scsi_cdb_length(command->cdb[0]) == 6;
}

static uint16_t stated_length(const struct scsi_command *command)
{
	return is_short(command) ? command->cdb[4] : load_be16(command->cdb + 7);
}

bool scsi_prepare_mode_sense(struct scsi_command *command, const struct scsi_unit *unit)
{
	uint8_t code = command->cdb[2] & ALL_PAGES;

	if (command->cdb[2] >> 6 == SAVED)
		return scsi_fail(command, SENSE_CANNOT_SAVE);
	if (code != ALL_PAGES && !*current_page(code, unit->claim.bdev).bytes)
		return scsi_fail_field(command, 2);
	if (command->cdb[3] && command->cdb[3] != ALL_SUBPAGES)
		return scsi_fail_field(command, 3);
	return scsi_expect_reply(command, stated_length(command));
}

static size_t write_descriptor(uint8_t *at, uint8_t flags, const struct bdev *bdev)
{
	uint64_t blocks = LOAD_RELAXED(&bdev->block_count);

	if (flags & NO_DESCRIPTOR)
		return 0;
	if (flags & LONG_DESCRIPTOR) {
		store_be64(at, blocks);
		store_be32(at + 12, bdev->block_size);
		return 16;
	}
	store_be32(at, (uint32_t)MIN(blocks, UINT32_MAX));
	store_be32(at + 4, bdev->block_size);
	return 8;
}

enum scsi_next scsi_mode_sense(struct scsi_command *command, const struct scsi_unit *unit)
{
	enum { WRITE_PROTECTED = 0x80, HAS_FUA = 0x10 };
	const struct bdev *bdev = unit->claim.bdev;
	uint8_t data[128] = {0}, wanted = command->cdb[2] & ALL_PAGES;
	uint8_t abilities = HAS_FUA | (LOAD_RELAXED(&bdev->read_only) ? WRITE_PROTECTED : 0);
	size_t end = is_short(command) ? 4 : 8;
	uint8_t descriptor_bytes = (uint8_t)write_descriptor(data + end, command->cdb[1], bdev);

	end += descriptor_bytes;
	for (unsigned int code = 1; code < ALL_PAGES; code++) {
		const struct page page = current_page(code, bdev);

		if (!*page.bytes || (wanted != code && wanted != ALL_PAGES))
			continue;
		memcpy(data + end, page.bytes,
		       command->cdb[2] >> 6 == CHANGEABLE ? 2 : page_length(&page));
		end += page_length(&page);
	}
	if (is_short(command))
		memcpy(data, (uint8_t[]){(uint8_t)(end - 1), 0, abilities, descriptor_bytes}, 4);
	else
		memcpy(data,
		       (uint8_t[]){0, (uint8_t)(end - 2), 0, abilities, descriptor_bytes == 16, 0,
				   0, descriptor_bytes},
		       8);
	return scsi_reply(command, data, end);
}

bool scsi_prepare_mode_select(struct scsi_command *command, const struct scsi_unit *unit)
{
	return scsi_expect_parameters(command, stated_length(command));
}

static enum scsi_sense check_unchanged(const struct scsi_command *command, const struct bdev *bdev)
{
	enum { MAY_BE_SAVED = 0x80 };
	const uint8_t *list = command->iov->iov_base;
	size_t header = is_short(command) ? 4 : 8;

	if (command->length < header)
		return SENSE_BAD_LIST_LENGTH;

	size_t at = header + (is_short(command) ? list[3] : load_be16(list + 6));
	if (at > command->length)
		return SENSE_BAD_LIST_LENGTH;
	/* The block length ends a descriptor of either size. */
	if (at > header && ((at - header != 8 && at - header != 16) ||
			    load_be32(list + at - 4) != bdev->block_size))
		return SENSE_BAD_PARAMETER;
	while (at < command->length) {
		const struct page page = current_page(list[at] & ~MAY_BE_SAVED, bdev);

		if (*page.bytes && page_length(&page) > command->length - at)
			return SENSE_BAD_LIST_LENGTH;
		if (!*page.bytes ||
		    memcmp(list + at + 1, page.bytes + 1, page_length(&page) - 1) != 0)
			return SENSE_BAD_PARAMETER;
		at += page_length(&page);
	}
	return SENSE_NONE;
}

enum scsi_next scsi_mode_select(struct scsi_command *command, const struct scsi_unit *unit)
{
	enum scsi_sense sense =
		command->length ? check_unchanged(command, unit->claim.bdev) : SENSE_NONE;

	if (sense)
		scsi_fail(command, sense);
	return NEXT_END;
}
