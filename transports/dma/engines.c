/* DPDK 22.11 has yet to call dmadev stable. */
#define ALLOW_EXPERIMENTAL_API

#include "transports/dma/engines.h"

#include <rte_dev.h>
#include <rte_dmadev.h>
#include <rte_vfio.h>
#include <stdio.h>
#include <unistd.h>

#include "core/log.h"

enum { PAUSE_US = 100, STOPPING_MS = 20 };

static bool is_software(const struct engines *engines)
{
	return engines->module == API_ACCEL_MODULE_SKELETON;
}

static void remove_host(const struct engines *engines, const struct pci_text *host)
{
	rte_eal_hotplug_remove(is_software(engines) ? "vdev" : "pci", host->text);
}

/* An engine on another node would pull every byte across the link, and push it back. */
static bool is_near(int node, int other)
{
	return node < 0 || other < 0 || node == other;
}

static bool lacks_engine(const struct engines *engines, unsigned int reactor, int node)
{
	return !*engines->by_reactor[reactor].name.text &&
	       is_near(node, reactors[reactor].numa_node);
}

static bool start_device(int16_t device)
{
	const struct rte_dma_vchan_conf ring = {
		.direction = RTE_DMA_DIR_MEM_TO_MEM,
		.nb_desc = COPIER_RING_SIZE,
	};

	return rte_dma_configure(device, &(struct rte_dma_conf){.nb_vchans = 1}) == 0 &&
	       rte_dma_vchan_setup(device, 0, &ring) == 0 && rte_dma_start(device) == 0;
}

/* DSA has a device for each queue. Negative when there are no more. */
static int name_device(const struct engines *engines, const struct pci_text *host,
		       unsigned int queue, struct pci_text *name)
{
	if (engines->module == API_ACCEL_MODULE_DSA)
		snprintf(name->text, sizeof(*name), "%.40s-q%u", host->text, queue);
	else if (queue == 0)
		*name = *host;
	else
		return -ENODEV;
	return rte_dma_get_dev_id_by_name(name->text);
}

/* Deals out the engines of what has just been probed. */
static int adopt(struct engines *engines, const struct pci_text *host, int node,
		 struct error *error)
{
	unsigned int before = engines->count;

	for (unsigned int i = 0; i < reactor_count; i++) {
		struct pci_text name;

		if (!lacks_engine(engines, i, node))
			continue;

		int16_t device =
			(int16_t)name_device(engines, host, engines->count - before, &name);
		if (device < 0 || !start_device(device))
			break;
		engines->by_reactor[i] = (struct engine){name, *host, {device, &engines->space}};
		engines->count++;
	}
	if (engines->count > before)
		return 0;
	remove_host(engines, host);
	return error_set(error, -EIO, "its driver cannot start it; see the kernel's log");
}

static int open_software(struct engines *engines, struct error *error)
{
	int rc = 0;

	for (unsigned int i = 0; rc == 0 && i < MIN(reactor_count, RTE_DMADEV_DEFAULT_MAX); i++) {
		struct pci_text host;

		snprintf(host.text, sizeof(host), "dma_skeleton%u", i);
		rc = rte_eal_hotplug_add("vdev", host.text, "") ? -ENOMEM
								: adopt(engines, &host, -1, error);
		if (rc)
			error_set(error, rc,
				  "DPDK cannot start %s; raise ulimit -u, or free memory",
				  host.text);
	}
	return rc;
}

/* The first site's share of the reactors that it could serve, so that the load is spread. */
static unsigned int count_queues(const struct engines *engines, const struct engine_site *sites,
				 size_t count)
{
	unsigned int lacking = 0, sharers = 1;

	for (unsigned int i = 0; i < reactor_count; i++)
		lacking += lacks_engine(engines, i, sites->numa_node);
	for (size_t i = 1; i < count; i++)
		sharers += is_near(sites->numa_node, sites[i].numa_node);
	return MIN(howmany(lacking, sharers),
		   RTE_DMADEV_DEFAULT_MAX - (unsigned int)rte_dma_count_avail());
}

/* DPDK keeps half of one that would not start or stop, and crashes if it meets that again. */
static bool has_remains(const struct engines *engines, const struct engine_site *site)
{
	for (unsigned int queue = 0; queue < RTE_DMADEV_DEFAULT_MAX; queue++)
		if (name_device(engines, &site->address, queue, &(struct pci_text){0}) >= 0)
			return true;
	return engine_site_is_probed(site);
}

static int open_site(struct engines *engines, const struct engine_site *site, unsigned int queues,
		     struct error *error)
{
	if (has_remains(engines, site))
		return error_set(error, -EIO,
				 "its driver has given it up; restart or upgrade the daemon");

	int rc = engine_site_probe(site, queues, error);
	return rc ? rc : adopt(engines, &site->address, site->numa_node, error);
}

/* Takes no more than the reactors can use, and passes over those that it cannot have. */
static int open_hardware(struct engines *engines, struct error *error)
{
	struct engine_site sites[ENGINE_SITES_MAX];
	size_t count = engine_sites_list(engines->module, sites);
	int refusal = 0;

	for (size_t i = 0; i < count; i++) {
		const struct engine_site *site = &sites[i];
		unsigned int queues = count_queues(engines, site, count - i);
		int rc = queues ? open_site(engines, site, queues, error) : 0;

		if (rc)
			refusal = error_prefix(error, rc, "DMA engine %s: ", site->address.text);
	}
	if (engines->count == 0)
		return refusal;
	if (refusal && engines->count < reactor_count)
		log_warning("%s", error->text);
	engines->container = rte_vfio_get_container_fd();
	return 0;
}

static int map_nothing(struct dma_space *space, void *page, uint64_t *address, struct error *error)
{
	*address = (uintptr_t)page;
	return 0;
}

static bool copies_in_time(int16_t device, rte_iova_t from, rte_iova_t to)
{
	bool has_error = false;

	if (rte_dma_copy(device, 0, from, to, COPIER_PIECE_BYTES, RTE_DMA_OP_FLAG_SUBMIT) < 0)
		return false;
	for (uint64_t end = ticks_after_ms(COPIER_PATIENCE_MS); !has_error && ticks_now() < end;) {
		usleep(PAUSE_US);
		if (rte_dma_completed(device, 0, COPIER_RING_SIZE, NULL, &has_error))
			return !has_error;
	}
	return false;
}

/* The longest piece, between odd addresses, before the engine meets anybody's data. */
static int try_out(const struct engine *engine, char *page, struct error *error)
{
	char *from = page + 1, *to = page + HUGE_PAGE_BYTES / 2 + 3;
	uint64_t address;
	int rc = dma_map(engine->copier.space, page, &address, error);

	for (size_t i = 0; i < COPIER_PIECE_BYTES; i++)
		to[i] = (char)~(from[i] = (char)(i % 251));
	if (rc == 0 && (!copies_in_time(engine->copier.device, (uintptr_t)from, (uintptr_t)to) ||
			memcmp(from, to, COPIER_PIECE_BYTES) != 0))
		rc = error_set(error, -EIO,
			       "it has failed a trial copy; look for DMAR faults in the kernel's "
			       "log, or leave it out with --pci-blocked");
	return rc ? error_prefix(error, rc, "DMA engine %s: ", engine->name.text) : 0;
}

int engines_open(struct engines *engines, struct error *error)
{
	char *page = region_map(HUGE_PAGE_BYTES);

	if (!page)
		return error_no_memory(error);
	engines->space.map = is_software(engines) ? map_nothing : engine_sites_map;
	engines->space.unmap = is_software(engines) ? NULL : engine_sites_unmap;
	engines->space.consequence = "the CPU copies some of a DMA engine's data";
	dma_space_start(&engines->space);

	int rc = (is_software(engines) ? open_software : open_hardware)(engines, error);
	for (unsigned int i = 0; rc == 0 && i < reactor_count; i++)
		if (*engines->by_reactor[i].name.text)
			rc = try_out(&engines->by_reactor[i], page, error);
	if (rc || engines->count == 0)
		engines_close(engines);
	region_unmap(page, HUGE_PAGE_BYTES);
	return rc;
}

void engines_close(struct engines *engines)
{
	const struct engine *end = engines->by_reactor + reactor_count;
	uint64_t deadline = ticks_after_ms(STOPPING_MS);

	/* That ends the software's thread. Hardware may not obey, so it loses its mappings too. */
	for (const struct engine *each = engines->by_reactor; each < end; each++)
		while (*each->name.text && rte_dma_stop(each->copier.device) &&
		       ticks_now() < deadline)
			usleep(PAUSE_US);
	dma_space_stop(&engines->space);
	/* VFIO then keeps it off the bus. To remove one again does nothing. */
	for (const struct engine *each = engines->by_reactor; each < end; each++)
		if (*each->name.text)
			remove_host(engines, &each->host);
	engines->count = 0;
}
