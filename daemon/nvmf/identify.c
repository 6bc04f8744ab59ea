/* Identify (base specification 1.4, section 5.15). The page arrives zeroed. */
#include "nvmf/request.h"

#include <string.h>

#include "core/version.h"

enum {
	ABORTS_MAX = 4,
	ANA_TRANSITION_SECONDS = 10,
	CACHE_PRESENT_AND_FLUSH_ALL = 0x7,
	ONE_READ_ONLY_FIRMWARE_SLOT = 0x3,
	FIRST_COPY_FORMAT = 0x1,
	ALL_RESERVATION_TYPES = UINT8_MAX & ~NVME_NS_RESCAP_PTPL,
};

static void pad_with_spaces(char *field, size_t size, const char *text)
{
	memset(field, ' ', size);
	memcpy(field, text, strnlen(text, size));
}

static void identify_storage(const struct nvmf_subsystem *subsystem, struct nvme_id_ctrl *page)
{
	page->cntrltype = NVME_CTRL_CNTRLTYPE_IO;
	page->cmic = NVME_CTRL_CMIC_MULTI_PORT | NVME_CTRL_CMIC_MULTI_CTRL;
	page->rab = 6;
	page->acl = ABORTS_MAX - 1;
	page->frmw = ONE_READ_ONLY_FIRMWARE_SLOT;
	page->lpa |= NVME_CTRL_LPA_SMART_PER_NS | NVME_CTRL_LPA_CMD_EFFECTS;
	page->sqes = NVME_COMMAND_SIZE_SHIFT << 4 | NVME_COMMAND_SIZE_SHIFT;
	page->cqes = NVME_COMPLETION_SIZE_SHIFT << 4 | NVME_COMPLETION_SIZE_SHIFT;
	page->nn = page->mnan = htole32(subsystem->max_namespaces);
	page->oncs = htole16(NVME_CTRL_ONCS_COMPARE | NVME_CTRL_ONCS_DSM |
			     NVME_CTRL_ONCS_WRITE_ZEROES | NVME_CTRL_ONCS_SAVE_FEATURES |
			     NVME_CTRL_ONCS_RESERVATIONS | NVME_CTRL_ONCS_COPY);
	page->fuses = htole16(NVME_CTRL_FUSES_COMPARE_AND_WRITE);
	page->ocfs = htole16(FIRST_COPY_FORMAT);
	page->vwc = CACHE_PRESENT_AND_FLUSH_ALL;
	if (!subsystem->ana_reporting)
		return;
	page->cmic |= NVME_CTRL_CMIC_MULTI_ANA_REPORTING;
	page->anatt = ANA_TRANSITION_SECONDS;
	page->anacap =
		NVME_CTRL_ANACAP_OPT | NVME_CTRL_ANACAP_NON_OPT | NVME_CTRL_ANACAP_INACCESSIBLE;
	page->anagrpmax = htole32(subsystem->max_namespaces);
	page->nanagrpid = htole32(MIN(subsystem->max_namespaces, (uint32_t)NVMF_ANA_GROUPS_MAX));
}

static void identify_controller(const struct nvmf_controller *controller, struct nvme_id_ctrl *page)
{
	const struct nvmf_subsystem *subsystem = controller->subsystem;
	const struct api_nvmf_create_transport *options = &controller->transport->options;

	pad_with_spaces(page->sn, sizeof(page->sn), subsystem->serial_number);
	pad_with_spaces(page->mn, sizeof(page->mn), subsystem->model_number);
	pad_with_spaces(page->fr, sizeof(page->fr), BASALT_VERSION);
	memcpy(page->subnqn, subsystem->nqn, strlen(subsystem->nqn));
	page->cntrltype = NVME_CTRL_CNTRLTYPE_DISCOVERY;
	page->cntlid = htole16(controller->id);
	page->ver = htole32(NVME_VERSION_1_4);
	page->mdts = (uint8_t)__builtin_ctz(controller->max_transfer / NVME_PAGE_BYTES);
	page->oaes = htole32(nvmf_events_supported(controller));
	page->ctratt = htole32(NVME_CTRL_CTRATT_128_ID);
	page->aerl = NVMF_EVENT_REQUESTS_MAX - 1;
	page->lpa = NVME_CTRL_LPA_EXTENDED;
	page->elpe = NVMF_ERRORS_KEPT - 1;
	page->kas = htole16(options->kas);
	page->maxcmd = htole16((uint16_t)options->max_queue_depth);
	page->sgls = htole32(controller->transport->ops->sgl_support);
	page->ioccsz = htole32((sizeof(struct nvme_command) + options->in_capsule_data_size) / 16);
	page->iorcsz = htole32(sizeof(struct nvme_completion) / 16);
	page->msdbd = 1;
	if (!subsystem->is_discovery)
		identify_storage(subsystem, page);
}

static void identify_namespace(const struct nvmf_controller *controller,
			       const struct nvmf_namespace *namespace, struct nvme_id_ns *page)
{
	const struct bdev *bdev = namespace->claim.bdev;
	uint32_t per_physical = MIN(bdev->physical_block_size / bdev->block_size, 1U << 16);

	page->nsze = page->ncap = page->nuse = htole64(bdev->block_count);
	page->lbaf[0].ds = (uint8_t)__builtin_ctz(bdev->block_size);
	page->nmic = NVME_NS_NMIC_SHARED;
	page->nsattr = bdev->read_only ? NVME_NS_NSATTR_WRITE_PROTECTED : 0;
	page->dlfeat = bdev->unmap_zeroes ? NVME_NS_DLFEAT_RB_ALL_0S : NVME_NS_DLFEAT_RB_NR;
	page->noiob = htole16(bdev->optimal_boundary <= UINT16_MAX ? bdev->optimal_boundary : 0);
	page->rescap = ALL_RESERVATION_TYPES |
		       (nvmf_reservations_can_persist(namespace) ? NVME_NS_RESCAP_PTPL : 0);
	page->mssrl = htole16(NVMF_COPY_RANGE_BLOCKS);
	page->mcl = htole32(NVMF_COPY_BLOCKS);
	page->msrc = NVMF_COPY_RANGES_MAX - 1;
	if (per_physical > 1) {
		page->nsfeat = NVME_NS_FEAT_IO_OPT;
		page->npwg = page->npwa = page->npdg = page->npda = page->nows =
			htole16((uint16_t)(per_physical - 1));
	}
	memcpy(page->nguid, namespace->nguid, sizeof(page->nguid));
	memcpy(page->eui64, namespace->eui64, sizeof(page->eui64));
	if (!controller->ana_states)
		return;
	page->anagrpid = htole32(namespace->ana_group);
	if (controller->ana_states[namespace->ana_group] == API_ANA_STATE_INACCESSIBLE)
		page->nuse = 0;
}

static uint8_t *put_identifier(uint8_t *at, uint8_t type, const uint8_t *bytes, uint8_t length)
{
	static const uint8_t none[16];
	const struct nvme_ns_id_desc descriptor = {.nidt = type, .nidl = length};

	if (memcmp(bytes, none, length) == 0)
		return at;
	return mempcpy(mempcpy(at, &descriptor, sizeof(descriptor)), bytes, length);
}

static void list_identifiers(const struct nvmf_namespace *namespace, uint8_t *at)
{
	at = put_identifier(at, NVME_NIDT_EUI64, namespace->eui64, sizeof(namespace->eui64));
	at = put_identifier(at, NVME_NIDT_NGUID, namespace->nguid, sizeof(namespace->nguid));
	put_identifier(at, NVME_NIDT_UUID, namespace->uuid.bytes, sizeof(namespace->uuid.bytes));
}

static enum nvme_status list_namespaces(const struct nvmf_controller *controller, uint32_t after,
					struct nvme_ns_list *page)
{
	size_t count = 0;

	if (after >= NVME_NSID_ALL - 1)
		return NVME_BAD_NAMESPACE;
	for (uint32_t nsid = after + 1;
	     nsid <= controller->subsystem->max_namespaces && count < ARRAY_SIZE(page->ns); nsid++)
		if (nvmf_namespace_seen(controller, nsid))
			page->ns[count++] = htole32(nsid);
	return NVME_OK;
}

/* The limits are advice, since ONCS has the bits of both commands. */
static void identify_limits(const struct nvmf_subsystem *subsystem, struct nvme_id_ctrl_nvm *page)
{
	/* Past 65,536 blocks of 512 bytes, Linux cuts the command's length short without a word. */
	page->wzsl = MIN(subsystem->max_zeroes_shift, 13);
	page->dmrsl = htole32(subsystem->max_unmap_blocks);
}

enum nvme_status nvmf_identify(struct nvmf_request *request)
{
	const struct nvmf_controller *controller = request->queue->controller;
	const struct nvmf_subsystem *subsystem = controller->subsystem;
	uint8_t kind = le32toh(request->command.cdw10) & 0xff;
	bool of_nvm_set = le32toh(request->command.cdw11) >> 24 == NVME_CSI_NVM;
	uint32_t nsid = le32toh(request->command.nsid);
	bool nsid_valid = nsid >= 1 && nsid <= subsystem->max_namespaces;
	const struct nvmf_namespace *namespace = nvmf_namespace_seen(controller, nsid);
	void *page = request->data.iov_base;

	if (request->data.iov_len != NVME_IDENTIFY_DATA_SIZE)
		return NVME_BAD_SGL_LENGTH;
	if (subsystem->is_discovery && kind != NVME_IDENTIFY_CNS_CTRL)
		return NVME_BAD_FIELD;
	switch (kind) {
	case NVME_IDENTIFY_CNS_CTRL:
		identify_controller(controller, page);
		return NVME_OK;
	case NVME_IDENTIFY_CNS_NS:
		if (namespace)
			identify_namespace(controller, namespace, page);
		return nsid_valid ? NVME_OK : NVME_BAD_NAMESPACE;
	case NVME_IDENTIFY_CNS_NS_ACTIVE_LIST:
		return list_namespaces(controller, nsid, page);
	case NVME_IDENTIFY_CNS_NS_DESC_LIST:
		if (namespace)
			list_identifiers(namespace, page);
		return namespace ? NVME_OK : NVME_BAD_NAMESPACE;
	case NVME_IDENTIFY_CNS_CSI_NS:
		return !of_nvm_set ? NVME_BAD_FIELD : nsid_valid ? NVME_OK : NVME_BAD_NAMESPACE;
	case NVME_IDENTIFY_CNS_CSI_CTRL:
		identify_limits(subsystem, page);
		return of_nvm_set ? NVME_OK : NVME_BAD_FIELD;
	default:
		return NVME_BAD_FIELD;
	}
}
