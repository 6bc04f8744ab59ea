#include "state/handover.h"

#include <string.h>

#include "state/record.h"

static uint64_t bequeathed_revision, bequeathed_upheavals;

struct passed_setting {
	const char *key;
	const char *call;
	const char *need;
	bool outlives_need;
	const char *reason; /* empty unless it is missing */
};

static void pass(struct heirloom *heirloom, struct passed_setting *setting)
{
	setting->key = heirloom_text(heirloom, "key", setting->key);
	setting->call = heirloom_text(heirloom, "call", setting->call);
	setting->need = heirloom_text(heirloom, "need", setting->need);
	HEIRLOOM_PASS(heirloom, "outlives_need", setting->outlives_need);
	setting->reason = heirloom_text(heirloom, "reason", setting->reason);
}

static void bequeath_since(struct heritage *heritage, uint64_t revision)
{
	const struct record *record;

	if (revision == record_revision)
		return;
	TAILQ_FOREACH(record, &records, link)
		if (record->revision > revision)
			pass(heritage_add(heritage, "setting", ""),
			     &(struct passed_setting){record->key, record->call,
						      record->need ? record->need->key : NULL,
						      record->outlives_need, record->reason});
}

static int check_recording(struct error *error)
{
	return state_codec
		       ? 0
		       : error_set(error, -ENOMEM,
				   "the daemon once ran out of memory, and has had no record of "
				   "its settings since; use save_config, and restart it");
}

int state_bequeath(struct heritage *heritage, struct error *error)
{
	bequeathed_revision = record_revision;
	bequeathed_upheavals = record_upheavals;
	if (state_folder()) {
		struct heirloom *folder = heritage_add(heritage, "state", "folder");

		heirloom_descriptor(folder, "lock", saving_folder_fd());
		heirloom_number(folder, "is_blank", state_is_blank());
	}
	bequeath_since(heritage, 0);
	return check_recording(error);
}

void state_bequeath_revised(struct heritage *heritage)
{
	bequeath_since(heritage, bequeathed_revision);
}

int state_check_bequest(struct error *error)
{
	return record_upheavals == bequeathed_upheavals
		       ? 0
		       : error_set(error, -EAGAIN,
				   "a device has come or gone meanwhile; see the log, and call "
				   "again");
}

static int take_settings(struct heritage *heritage, bool are_new, struct error *error)
{
	for (struct heirloom *each = NULL; (each = heritage_next(heritage, "setting", each));) {
		struct passed_setting setting = {0};

		pass(each, &setting);
		if (!heirloom_require(each, "key",
				      *setting.key &&
					      strlen(setting.key) < sizeof(struct setting_key) &&
					      strlen(setting.need) < sizeof(struct setting_key)))
			break;
		if (record_set(setting.key, setting.need, setting.outlives_need,
			       strdup(setting.call)) < 0)
			return error_no_memory(error);

		struct record *record = record_find(setting.key);
		if (!are_new)
			continue;
		record->is_inherited = !*setting.reason;
		record_set_status(record, RECORD_UNTRIED);
		if (*setting.reason)
			restore_note_missing(record, setting.reason);
	}
	return heritage_check(heritage, error);
}

int state_inherit(struct heritage *heritage, const char *folder, struct error *error)
{
	struct heirloom *kept = heritage_find(heritage, "state", "folder");

	if (!kept != !folder)
		return error_set(error, -EINVAL,
				 "it was started %s --state-dir, unlike the daemon that is running",
				 folder ? "with" : "without");
	if (kept)
		saving_adopt(folder, heirloom_descriptor(kept, "lock", -1),
			     heirloom_number(kept, "is_blank", false));
	return take_settings(heritage, true, error);
}

int state_inherit_revised(struct heritage *heritage, struct error *error)
{
	int rc = check_recording(error);

	return rc ? rc : take_settings(heritage, false, error);
}
