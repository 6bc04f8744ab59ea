/* What each host is told about where subsystems are (NVMe-oF 1.1, section 5). */
#include "nvmf/controller.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REFERRALS_MAX = 1024, SMALLEST_ADMIN_QUEUE = 32 };
enum { SAME_TRANSPORT, SAME_ADDRESS, SAME_SERVICE, FILTER_COUNT };

struct referral {
	TAILQ_ENTRY(referral) link;
	struct nvme_address address;
	bool secure_channel;
	char nqn[NVME_NQN_MAX + 1];
};

static const char *const filter_names[FILTER_COUNT] = {"transport", "address", "svcid"};
static bool filters[FILTER_COUNT];
static TAILQ_HEAD(, referral) referrals = TAILQ_HEAD_INITIALIZER(referrals);
static size_t referral_count;
uint64_t nvmf_discovery_generation;

static void notify(struct nvmf_subsystem *admitted_by, const char *host_nqn)
{
	struct nvmf_subsystem *discovery = nvmf_subsystem_look_up(NVME_DISCOVERY_NQN);
	struct nvmf_controller *controller;

	nvmf_discovery_generation++;
	if (!discovery)
		return;
	TAILQ_FOREACH(controller, &discovery->controllers, link)
		if ((!admitted_by || nvmf_subsystem_admits(admitted_by, controller->host_nqn)) &&
		    (!host_nqn || strcmp(host_nqn, controller->host_nqn) == 0))
			nvmf_event_raise(controller, NVMF_EVENT_DISCOVERY);
}

void nvmf_discovery_changed(struct nvmf_subsystem *subsystem)
{
	notify(subsystem, NULL);
}

void nvmf_discovery_changed_for(const char *host_nqn)
{
	notify(NULL, host_nqn);
}

int nvmf_discovery_set_filter(const char *filter, struct error *error)
{
	bool chosen[FILTER_COUNT] = {false};

	for (const char *word = filter; strcmp(filter, "match_any") != 0; word++) {
		size_t length = strcspn(word, ",");
		size_t i = 0;

		while (i < FILTER_COUNT && (strlen(filter_names[i]) != length ||
					    strncmp(word, filter_names[i], length) != 0))
			i++;
		if (i == FILTER_COUNT)
			return error_set(
				error, -EINVAL,
				"discovery_filter \"%.80s\" is neither match_any nor any of "
				"transport, address and svcid, joined by commas",
				filter);
		chosen[i] = true;
		word += length;
		if (!*word)
			break;
	}
	memcpy(filters, chosen, sizeof(filters));
	nvmf_discovery_changed(NULL);
	return 0;
}

struct nvmf_filter_text nvmf_discovery_filter(void)
{
	struct nvmf_filter_text filter = {"match_any"};
	size_t length = 0;

	for (size_t i = 0; i < FILTER_COUNT; i++)
		if (filters[i])
			length +=
				(size_t)snprintf(filter.text + length, sizeof(filter.text) - length,
						 "%s%s", length ? "," : "", filter_names[i]);
	return filter;
}

/* A wildcard becomes the address that the host came to. Of another family, none is known. */
static bool address_for_host(const struct nvmf_queue *queue, struct nvme_address *address)
{
	const struct nvme_address *local = &queue->local;

	if (nvme_address_is_wildcard(address)) {
		if (address->family != local->family)
			return false;
		memcpy(address->host, local->host, sizeof(address->host));
	}
	return (!filters[SAME_TRANSPORT] || address->transport == local->transport) &&
	       (!filters[SAME_ADDRESS] || strcmp(address->host, local->host) == 0) &&
	       (!filters[SAME_SERVICE] || strcmp(address->service, local->service) == 0);
}

static void put_entry(struct nvmf_log_window *window, uint64_t index,
		      struct nvmf_disc_log_entry *entry, const struct nvme_address *address,
		      const char *nqn)
{
	entry->trtype = address->transport;
	entry->adrfam = address->family;
	if (address->transport == NVMF_TRTYPE_RDMA) {
		entry->tsas.rdma.qptype = NVMF_RDMA_QPTYPE_CONNECTED;
		entry->tsas.rdma.prtype = NVMF_RDMA_PRTYPE_NOT_SPECIFIED;
		entry->tsas.rdma.cms = NVMF_RDMA_CMS_RDMA_CM;
	}
	entry->cntlid = htole16(NVME_CONTROLLER_ID_ANY);
	/* An interface's name means nothing to the host. */
	memset(entry->traddr, ' ', sizeof(entry->traddr));
	memcpy(entry->traddr, address->host, strcspn(address->host, "%"));
	memset(entry->trsvcid, ' ', sizeof(entry->trsvcid));
	memcpy(entry->trsvcid, address->service, strlen(address->service));
	memcpy(entry->subnqn, nqn, strlen(nqn));
	nvmf_log_put(window, sizeof(struct nvmf_discovery_log) + index * sizeof(*entry), entry,
		     sizeof(*entry));
}

static uint64_t put_listeners(const struct nvmf_queue *queue,
			      const struct nvmf_subsystem *subsystem,
			      struct nvmf_log_window *window, uint64_t count)
{
	const struct nvmf_listener *listener;

	TAILQ_FOREACH(listener, &subsystem->listeners, link) {
		const struct nvmf_port *port = listener->port;
		struct nvme_address address = port->address;
		struct nvmf_disc_log_entry entry = {
			.subtype = subsystem->is_discovery ? NVME_NQN_CURR : NVME_NQN_NVME,
			.treq = (listener->secure ? NVMF_TREQ_REQUIRED : NVMF_TREQ_NOT_REQUIRED) |
				NVMF_TREQ_DISABLE_SQFLOW,
			.portid = htole16(port->id),
			.asqsz = htole16((uint16_t)port->transport->options.max_aq_depth),
		};

		if (listener->secure)
			entry.tsas.tcp.sectype = NVMF_TCP_SECTYPE_TLS13;
		if (subsystem->is_discovery)
			entry.eflags =
				htole16(NVMF_DISC_EFLAGS_DUPRETINFO | NVMF_DISC_EFLAGS_EPCSD);
		if (address_for_host(queue, &address))
			put_entry(window, count++, &entry, &address, subsystem->nqn);
	}
	return count;
}

uint64_t nvmf_discovery_log(const struct nvmf_queue *queue, struct nvmf_log_window *window)
{
	struct nvmf_subsystem *subsystem;
	const struct referral *referral;
	uint16_t port_id = UINT16_MAX; /* downwards, apart from our own */
	uint64_t count = 0;

	TAILQ_FOREACH(subsystem, &nvmf_subsystems, link)
		if (nvmf_subsystem_admits(subsystem, queue->controller->host_nqn))
			count = put_listeners(queue, subsystem, window, count);
	TAILQ_FOREACH(referral, &referrals, link) {
		struct nvmf_disc_log_entry entry = {
			.subtype = strcmp(referral->nqn, NVME_DISCOVERY_NQN) == 0 ? NVME_NQN_DISC
										  : NVME_NQN_NVME,
			.treq = referral->secure_channel ? NVMF_TREQ_REQUIRED
							 : NVMF_TREQ_NOT_REQUIRED,
			.portid = htole16(--port_id),
			.asqsz = htole16(SMALLEST_ADMIN_QUEUE),
		};

		if (referral->secure_channel && referral->address.transport == NVMF_TRTYPE_TCP)
			entry.tsas.tcp.sectype = NVMF_TCP_SECTYPE_TLS13;
		put_entry(window, count++, &entry, &referral->address, referral->nqn);
	}

	const struct nvmf_discovery_log header = {htole64(nvmf_discovery_generation),
						  htole64(count)};
	nvmf_log_put(window, 0, &header, sizeof(header));
	/* A host may be reading on through a page that has shrunk; the generation will tell it. */
	window->page_bytes = UINT64_MAX;
	return count;
}

static struct referral *find_referral(const struct nvme_address *address, const char *nqn)
{
	struct referral *referral;

	TAILQ_FOREACH(referral, &referrals, link)
		if (nvme_address_equal(&referral->address, address) &&
		    strcmp(referral->nqn, nqn) == 0)
			break;
	return referral;
}

static struct api_nvmf_discovery_add_referral parameters_of(const struct referral *referral)
{
	return (struct api_nvmf_discovery_add_referral){
		.address = nvme_address_report(&referral->address),
		.secure_channel = referral->secure_channel,
		.subnqn = referral->nqn,
	};
}

static struct setting_key setting_of(const struct referral *referral)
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

	struct referral *referral = find_referral(&address, nqn);
	if (!referral) {
		if (referral_count == REFERRALS_MAX)
			return error_set(error, -ENOSPC,
					 "there are %d referrals, which is the limit; remove one",
					 REFERRALS_MAX);
		if (!(referral = calloc(1, sizeof(*referral))))
			return error_no_memory(error);
		referral->address = address;
		memcpy(referral->nqn, nqn, strlen(nqn));
		TAILQ_INSERT_TAIL(&referrals, referral, link);
		referral_count++;
	}
	referral->secure_channel = params->secure_channel;

	const struct api_nvmf_discovery_add_referral kept = parameters_of(referral);
	api_emit_nvmf_discovery_add_referral(SETTING_KEEP(setting_of(referral)), &kept);
	nvmf_discovery_changed(NULL);
	return 0;
}

static void free_referral(struct referral *referral)
{
	TAILQ_REMOVE(&referrals, referral, link);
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

	struct referral *referral = find_referral(&address, nqn);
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
	struct referral *referral, *next;

	TAILQ_FOREACH_SAFE(referral, &referrals, link, next)
		free_referral(referral);
}

void nvmf_referrals_report(struct arena *arena, struct api_nvmf_discovery_add_referral_list *report)
{
	const struct referral *referral;

	if (ARENA_LIST(arena, report, referral_count))
		TAILQ_FOREACH(referral, &referrals, link)
			report->items[report->count++] = parameters_of(referral);
}

void nvmf_referrals_describe(struct api_sink *sink)
{
	const struct referral *referral;

	TAILQ_FOREACH(referral, &referrals, link) {
		const struct api_nvmf_discovery_add_referral params = parameters_of(referral);

		api_emit_nvmf_discovery_add_referral(sink, &params);
	}
}
