/* What each host is told about where subsystems are (NVMe-oF 1.1, section 5). */
#include "nvmf/controller.h"

#include <stdio.h>
#include <string.h>

enum { SMALLEST_ADMIN_QUEUE = 32 };
enum { SAME_TRANSPORT, SAME_ADDRESS, SAME_SERVICE, FILTER_COUNT };

static const char *const filter_names[FILTER_COUNT] = {"transport", "address", "svcid"};
static bool filters[FILTER_COUNT];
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
	const struct nvmf_referral *referral;
	uint16_t port_id = UINT16_MAX; /* downwards, apart from our own */
	uint64_t count = 0;

	TAILQ_FOREACH(subsystem, &nvmf_subsystems, link)
		if (nvmf_subsystem_admits(subsystem, queue->controller->host_nqn))
			count = put_listeners(queue, subsystem, window, count);
	TAILQ_FOREACH(referral, &nvmf_referrals, link) {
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
