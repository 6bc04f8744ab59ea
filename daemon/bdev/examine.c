#include "bdev/examine.h"

#include <stdlib.h>

#include "bdev/internal.h"
#include "bdev/settings.h"
#include "core/log.h"

/* A call waits no longer for one device, and a device that cannot be read is tried so often. */
enum { PATIENCE_MS = 20000, FIRST_PAUSE_MS = 1000, LONGEST_PAUSE_MS = 10000 };

struct bdev_examination {
	struct bdev *bdev;
	struct task *cause;
	struct event roused;
	uint64_t deadline; /* after which nobody waits for it */
	bool thorough;	   /* by every examiner, not just the harmless */
	bool again;
	LIST_ENTRY(bdev_examination) link;
};

static TAILQ_HEAD(, bdev_examiner) examiners = TAILQ_HEAD_INITIALIZER(examiners);
static LIST_HEAD(, bdev_examination) examinations;
static struct event one_settled;
static bool stopped;
static bool (*is_spared)(const char *name);

void bdev_examiner_register(struct bdev_examiner *examiner)
{
	TAILQ_INSERT_TAIL(&examiners, examiner, link);
}

static bool is_wanted(const struct bdev *bdev)
{
	return !bdev->going && !bdev->claim && !stopped;
}

static int examine_once_await(struct bdev_examination *examination, struct error *error)
{
	struct bdev *bdev = examination->bdev;
	struct bdev_examiner *examiner;
	char *head = malloc(BDEV_HEAD_BYTES);
	int rc = head ? bdev_read_await(bdev, 0, BDEV_HEAD_BYTES, head, error)
		      : error_no_memory(error);

	/* What a host has written meanwhile is its own affair. */
	TAILQ_FOREACH(examiner, &examiners, link)
		if (rc || !is_wanted(bdev) || examination->again ||
		    ((examination->thorough || examiner->is_harmless) &&
		     examiner->examine_await(bdev, head)))
			break;
	if (rc == 0 && examination->thorough && !examination->again && !bdev->claim)
		bdev->unexamined = false;
	free(head);
	return rc;
}

static void examine_until_read_await(struct bdev_examination *examination)
{
	struct error error;

	for (unsigned int pause_ms = FIRST_PAUSE_MS; is_wanted(examination->bdev);) {
		examination->again = false;
		if (examine_once_await(examination, &error) == 0 && !examination->again)
			return;
		if (examination->again || !is_wanted(examination->bdev))
			continue;
		if (examination->deadline)
			log_warning("%s, so what is stored on it is not known yet", error.text);
		examination->deadline = 0;
		event_signal(&one_settled);
		event_until_await(&examination->roused, ticks_after_ms(pause_ms));
		pause_ms = MIN(2 * pause_ms, LONGEST_PAUSE_MS);
	}
}

static void run_examination(void *first)
{
	struct bdev_examination examination = *(const struct bdev_examination *)first;
	struct bdev_examination *other;

	examination.bdev->examination = &examination;
	LIST_INSERT_HEAD(&examinations, &examination, link);
	examine_until_read_await(&examination);
	/* Its cause also waits for what is on the devices that it has found. */
	LIST_FOREACH(other, &examinations, link)
		if (other->cause == task_current())
			other->cause = examination.cause;
	LIST_REMOVE(&examination, link);
	examination.bdev->examination = NULL;
	event_signal(&one_settled);
}

static void start(struct bdev *bdev, bool thorough)
{
	struct bdev_examination *running = bdev->examination;
	struct bdev_examination first = {.bdev = bdev,
					 .cause = task_current(),
					 .deadline = ticks_after_ms(PATIENCE_MS),
					 .thorough = thorough};

	if (!is_wanted(bdev))
		return;
	if (running) {
		running->cause = first.cause;
		running->deadline = first.deadline;
		running->thorough = thorough;
		running->again = true;
		event_signal(&running->roused);
	} else if (task_start_service(run_examination, &first)) {
		log_error("there is no memory to examine bdev \"%s\"", bdev->name);
	}
}

void bdev_examine(struct bdev *bdev)
{
	start(bdev, true);
}

bool bdev_is_open_elsewhere(const struct bdev *bdev)
{
	while (bdev->base)
		bdev = bdev->base;
	return bdev->open_elsewhere;
}

int bdev_call_roll_await(const struct bdev *bdev, struct error *error)
{
	while (bdev->base)
		bdev = bdev->base;
	return bdev->ops->call_roll_await ? bdev->ops->call_roll_await((struct bdev *)bdev, error)
					  : 0;
}

void bdev_examine_warily(struct bdev *bdev)
{
	if (bdev_is_open_elsewhere(bdev))
		log_notice("bdev \"%s\" is open on another client too, so no store of volumes is "
			   "loaded from it; if that is no daemon, give rescan",
			   bdev->name);
	start(bdev, !bdev_is_open_elsewhere(bdev));
}

static bool has_store(const struct bdev *bdev)
{
	const struct bdev_claim *claim = bdev->claim;

	return claim ? claim->examiner_took || claim->mounts_store
		     : bdev_is_examined_thoroughly(bdev);
}

bool bdev_lies_on(const struct bdev *bdev, const struct bdev *base)
{
	while (bdev && bdev != base)
		bdev = bdev->base;
	return bdev != NULL;
}

bool bdev_bears_store(const struct bdev *base)
{
	const struct bdev *bdev;

	TAILQ_FOREACH(bdev, &bdevs, link)
		if (bdev_lies_on(bdev, base) && has_store(bdev))
			return true;
	return false;
}

void bdevs_bequeath(struct heritage *heritage)
{
	struct bdev *bdev;

	TAILQ_FOREACH(bdev, &bdevs, link) {
		struct heirloom *heirloom = heritage_add(heritage, "bdev", bdev->name);

		heirloom_number(heirloom, "unexamined", bdev->unexamined);
		heirloom_number(heirloom, "has_finding", bdev->finding != NULL);
		heirloom_number(heirloom, "was_taken",
				(bdev->claim && bdev->claim->examiner_took) ||
					bdev_is_examined_thoroughly(bdev));
		if (bdev->ops->bequeath)
			bdev->ops->bequeath(bdev, heirloom);
	}
}

static bool is_left_to_another(const struct bdev *bdev)
{
	if (is_spared && (is_spared(bdev->name) || is_spared(bdev->alias.text)))
		return true;
	return bdev_is_open_elsewhere(bdev);
}

/* A device that the state gives to a user is that user's, whatever has been written on it. */
void bdev_examine_new(struct bdev *bdev)
{
	struct heirloom *heirloom = inherited("bdev", bdev->name);

	if (heirloom) {
		bool was_taken = heirloom_number(heirloom, "was_taken", false);

		HEIRLOOM_PASS(heirloom, "unexamined", bdev->unexamined);
		if (was_taken || heirloom_number(heirloom, "has_finding", false))
			start(bdev, was_taken);
		return;
	}
	if (bdev->unexamined && bdev_may_be_examined(bdev) && !setting_is_needed(bdev_need(bdev)))
		start(bdev, !is_left_to_another(bdev));
}

void bdev_examine_spare(bool (*is_spoken_for)(const char *name))
{
	is_spared = is_spoken_for;
}

void bdev_examine_released(struct bdev *bdev)
{
	bool holds_its_own_data = !bdev->base;

	if (bdev->finding || (holds_its_own_data && bdev_may_be_examined(bdev))) {
		start(bdev, false);
		if (bdev->examination)
			bdev->examination->cause = NULL;
	}
}

bool bdev_is_examined_thoroughly(const struct bdev *bdev)
{
	return bdev->examination && bdev->examination->thorough;
}

bool bdev_examination_has_doubts(const struct bdev *bdev)
{
	return bdev->examination && !bdev->examination->thorough;
}

void bdev_forget_finding_await(struct bdev *bdev)
{
	while (bdev->finding)
		bdev->finding->forget_await(bdev->finding);
}

void bdev_forget_finding_named_await(const char *name)
{
	struct bdev *bdev;

	while ((bdev = bdev_look_up(name)) && bdev->finding && bdev->claim != bdev->finding->claim)
		bdev->finding->forget_await(bdev->finding);
}

void bdev_examination_cut_short(struct bdev *bdev)
{
	if (bdev->examination) {
		bdev_abort_all(bdev);
		event_signal(&bdev->examination->roused);
	}
}

void bdev_examination_end_await(struct bdev *bdev)
{
	while (bdev->examination)
		event_await(&one_settled);
	bdev_forget_finding_await(bdev);
}

typedef bool examination_filter(const struct bdev_examination *examination, const void *argument);

static void wait_for_await(examination_filter *matters, const void *argument)
{
	for (;;) {
		const struct bdev_examination *examination;
		uint64_t deadline = 0;

		LIST_FOREACH(examination, &examinations, link)
			if (matters(examination, argument))
				deadline = MAX(deadline, examination->deadline);
		if (deadline <= ticks_now() ||
		    event_until_await(&one_settled, deadline) == -ECANCELED)
			return;
	}
}

static bool is_any(const struct bdev_examination *examination, const void *unused)
{
	return true;
}

void bdevs_settled_await(void)
{
	wait_for_await(is_any, NULL);
}

static bool is_caused_by(const struct bdev_examination *examination, const void *task)
{
	return examination->cause == task;
}

void bdevs_examined_await(void)
{
	wait_for_await(is_caused_by, task_current());
}

static bool bears_on(const struct bdev_examination *examination, const void *name)
{
	const struct bdev *bdev = bdev_look_up(name);

	/* It may be about to appear. */
	if (!bdev)
		return !setting_is_returning();
	if (bdev == examination->bdev)
		return examination->thorough && !setting_is_returning();
	return bdev->ops->prepare_claim && bdev->base == examination->bdev;
}

void bdev_examined_await(const char *name)
{
	wait_for_await(bears_on, name);
}

int bdevs_all_examined_await(struct error *error)
{
	const struct bdev_examination *examination;

	for (;;) {
		LIST_FOREACH(examination, &examinations, link)
			if (examination->deadline)
				break;
		if (!examination)
			return 0;
		if (event_until_await(&one_settled, TICKS_NEVER))
			return error_set(error, -ECANCELED, "the wait was cut short");
	}
}

void bdevs_stop_examining(void)
{
	struct bdev_examination *examination;

	stopped = true;
	LIST_FOREACH(examination, &examinations, link)
		examination->deadline = 0;
	event_signal(&one_settled);
}
