/* The DMA engines that this process has taken through DPDK, at most one for each reactor. */
#pragma once

#include "api/api.h"
#include "core/copier.h"
#include "transports/pcie/device.h"

struct engine {
	struct pci_text name; /* empty if its reactor has none */
	struct pci_text host; /* what DPDK has probed, which may have several engines */
	struct copier copier;
};

/* Owned by the control thread, which lends it to a worker to open and to close. */
struct engines {
	enum api_accel_module module;
	unsigned int count;
	int container; /* of VFIO, which all that DPDK probes share */
	struct dma_space space;
	struct engine by_reactor[REACTORS_MAX];
};

/* Both block. For a zeroed set that has its module. To find no engine is no error. */
int engines_open(struct engines *engines, struct error *error);
/* No reactor may be using any. Afterwards none reaches memory, however it has failed. */
void engines_close(struct engines *engines);

/* pci.c */
enum { ENGINE_SITES_MAX = 64 };

struct engine_site {
	struct pci_text address;
	int numa_node;
};

/* The module's PCI functions that are bound for user space, and that no flag rules out. */
size_t engine_sites_list(enum api_accel_module module, struct engine_site sites[ENGINE_SITES_MAX]);
bool engine_site_is_probed(const struct engine_site *site);
/* Has DPDK take it, with so many queues if it can have several. */
int engine_site_probe(const struct engine_site *site, unsigned int queues, struct error *error);
/* The operations of a dma_space, for all that has been probed. */
int engine_sites_map(struct dma_space *space, void *page, uint64_t *address, struct error *error);
void engine_sites_unmap(struct dma_space *space, uint64_t address);
