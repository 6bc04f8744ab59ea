/* The other places that discovery points hosts to. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nvmf/subsystem.h"

enum { REFERRALS_MAX = 1024 };

struct nvmf_referral_list nvmf_referrals = TAILQ_HEAD_INITIALIZER(nvmf_referrals);
static size_t referral_count;

static struct nvmf_referral *find_referral(const struct nvme_address *address, const char *nqn)
{
	struct nvmf_referral *referral;

	TAILQ_FOREACH(referral, &nvmf_referrals, link)
		if (nvme_address_equal(&referral->address, address) &&
		    strcmp(referral->nqn, nqn) == 0)
			break;
	return referral;
}

static struct api_nvmf_discovery_add_referral parameters_of(const struct nvmf_referral *referral)
{
	return (struct api_nvmf_discovery_add_referral){
		.address = nvme_address_report(&referral->address),
		.secure_channel = referral->secure_channel,
		.subnqn = referral->nqn,
	};
}

static struct setting_key setting_of(const struct nvmf_referral *referral)
{
	char name[sizeof(struct nvme_address_text) + sizeof(referral->nqn) + 16];

	snprintf(name, sizeof(name), "%s,%s,%s", nvme_transport_name(referral->address.transport),
		 nvme_address_to_text(&referral->address).text, referral->nqn);
	return setting_key(SETTING_REFERRAL, name);
}

int nvmf_referral_add(const struct api_nvmf_discovery_add_referral *params, struct error *error)
{
	const char *nqn = params->subnqn ? params->subnqn : NVME_DISCOVERY_NQN;
	struct nvme_address address;
	int rc = nvme_address_parse(&params->address, &address, error);

	if (rc || (rc = nvme_check_nqn(nqn, error)))
		return rc;

	struct nvmf_referral *referral = find_referral(&address, nqn);
	if (!referral) {
		if (referral_count == REFERRALS_MAX)
			return error_set(error, -ENOSPC,
					 "there are %d referrals, which is the limit; remove one",
					 REFERRALS_MAX);
		if (!(referral = calloc(1, sizeof(*referral))))
			return error_no_memory(error);
		referral->address = address;
		memcpy(referral->nqn, nqn, strlen(nqn));
		TAILQ_INSERT_TAIL(&nvmf_referrals, referral, link);
		referral_count++;
	}
	referral->secure_channel = params->secure_channel;

	const struct api_nvmf_discovery_add_referral kept = parameters_of(referral);
	api_emit_nvmf_discovery_add_referral(SETTING_KEEP(setting_of(referral)), &kept);
	nvmf_discovery_changed(NULL);
	return 0;
}

static void free_referral(struct nvmf_referral *referral)
{
	TAILQ_REMOVE(&nvmf_referrals, referral, link);
	referral_count--;
	free(referral);
}

int nvmf_referral_remove(const struct api_nvmf_discovery_remove_referral *params,
			 struct error *error)
{
	const char *nqn = params->subnqn ? params->subnqn : NVME_DISCOVERY_NQN;
	struct nvme_address address;
	int rc = nvme_address_parse(&params->address, &address, error);

	if (rc)
		return rc;

	struct nvmf_referral *referral = find_referral(&address, nqn);
	if (!referral)
		return error_set(
			error, -ENOENT,
			"there is none to %.300s at %s; nvmf_discovery_get_referrals lists them",
			nqn, nvme_address_to_text(&address).text);
	setting_drop(setting_of(referral));
	free_referral(referral);
	nvmf_discovery_changed(NULL);
	return 0;
}

void nvmf_referrals_clear(void)
{
	struct nvmf_referral *referral, *next;

	TAILQ_FOREACH_SAFE(referral, &nvmf_referrals, link, next)
		free_referral(referral);
}

void nvmf_referrals_report(struct arena *arena, struct api_nvmf_discovery_add_referral_list *report)
{
	const struct nvmf_referral *referral;

	if (ARENA_LIST(arena, report, referral_count))
		TAILQ_FOREACH(referral, &nvmf_referrals, link)
			report->items[report->count++] = parameters_of(referral);
}

void nvmf_referrals_describe(struct api_sink *sink)
{
	const struct nvmf_referral *referral;

	TAILQ_FOREACH(referral, &nvmf_referrals, link) {
		const struct api_nvmf_discovery_add_referral params = parameters_of(referral);

		api_emit_nvmf_discovery_add_referral(sink, &params);
	}
}
