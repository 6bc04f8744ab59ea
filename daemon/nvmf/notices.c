/* The Reservation Notification log (NVMe 1.4, section 5.14.1.16.1), and its mask. */
#include <string.h>

#include "nvmf/controller.h"

void nvmf_notices_add(struct nvmf_controller *controller, uint32_t nsid, enum reservation_news news)
{
	struct nvmf_notices *notices = &controller->notices;

	if (controller->views[nsid - 1].notice_mask & 1U << news)
		return;
	/* When one is lost, the last that is kept takes its number. */
	if (notices->count < ARRAY_SIZE(notices->kept))
		notices->kept[notices->count++] = (struct nvmf_notice){.nsid = nsid, .news = news};
	notices->kept[notices->count - 1].number = ++notices->last_number;
	nvmf_event_raise(controller, NVMF_EVENT_RESERVATION);
}

void nvmf_notices_log(struct nvmf_controller *controller, struct nvmf_log_window *window)
{
	struct nvmf_notices *notices = &controller->notices;
	struct nvme_resv_notification_log page = {0};

	if (notices->count && window->offset < sizeof(page)) {
		page.lpc = htole64(notices->kept->number);
		page.rnlpt = notices->kept->news;
		page.nsid = htole32(notices->kept->nsid);
		page.nalp = (uint8_t)--notices->count;
		memmove(notices->kept, notices->kept + 1, notices->count * sizeof(*notices->kept));
	}
	nvmf_log_put(window, 0, &page, sizeof(page));
}

enum nvme_status nvmf_notices_set_mask(struct nvmf_controller *controller, uint32_t nsid,
				       uint32_t mask)
{
	enum {
		KNOWN = NVME_FEAT_RESV_NOTIFY_REGPRE | NVME_FEAT_RESV_NOTIFY_RESREL |
			NVME_FEAT_RESV_NOTIFY_RESPRE
	};

	if (nsid != NVME_NSID_ALL && !nvmf_namespace_seen(controller, nsid))
		return NVME_BAD_NAMESPACE;
	for (uint32_t id = 1; id <= controller->subsystem->max_namespaces; id++)
		if (nsid == id || nsid == NVME_NSID_ALL)
			controller->views[id - 1].notice_mask = mask & KNOWN;
	return NVME_OK;
}
