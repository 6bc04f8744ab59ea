/* Finds I/OAT and DSA engines on the PCI bus, and lets them reach memory through the IOMMU. */
#define ALLOW_EXPERIMENTAL_API

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/vfio.h>
#include <rte_dev.h>
#include <rte_vfio.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "transports/dma/engines.h"

#define INTEL "0x8086"

/* What DPDK's drivers take. basalt-setup has the same list. */
static const char *const models[] = {
	[API_ACCEL_MODULE_IOAT] = "0x@(6f2[0-7ef]|2021|0b00)",
	[API_ACCEL_MODULE_DSA] = "0x0b25",
};

static bool is_offered(enum api_accel_module module, const char *address)
{
	if (strcmp(pci_attribute(address, "vendor").text, INTEL) != 0 ||
	    fnmatch(models[module], pci_attribute(address, "device").text, FNM_EXTMATCH) != 0)
		return false;

	const struct pci_text driver = pci_link(address, "driver");
	return (strcmp(driver.text, "vfio-pci") == 0 || strstr(driver.text, "uio")) &&
	       !pci_forbidding_flag(address);
}

size_t engine_sites_list(enum api_accel_module module, struct engine_site sites[ENGINE_SITES_MAX])
{
	struct dirent **entries = NULL;
	int listed = scandir(PCI_DEVICES, &entries, NULL, alphasort);
	size_t count = 0;

	for (int i = 0; i < listed; i++) {
		const char *address = entries[i]->d_name;

		if (count < ENGINE_SITES_MAX && is_offered(module, address)) {
			snprintf(sites[count].address.text, sizeof(struct pci_text), "%.63s",
				 address);
			sites[count++].numa_node = pci_numa_node(address);
		}
		free(entries[i]);
	}
	free(entries);
	return count;
}

/* DPDK says only that it has failed. */
static int explain(const struct pci_text *group, struct error *error)
{
	char path[96];

	snprintf(path, sizeof(path), "/dev/vfio/%s", group->text);

	int fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return error_set(error, -errno, "%s cannot be opened (%m); %s", path,
				 errno == EBUSY
					 ? "something else has it, so stop that"
					 : "give it to this user with basalt-setup bind --user");
	close(fd);
	return error_set(error, -EIO,
			 "DPDK cannot take it; check that the kernel drives nothing else in IOMMU "
			 "group %s, and that ulimit -l is unlimited",
			 group->text);
}

bool engine_site_is_probed(const struct engine_site *site)
{
	struct rte_dev_iterator iterator;
	const struct rte_device *device;
	bool is_probed = false;

	RTE_DEV_FOREACH(device, "bus=pci", &iterator)
	is_probed |=
		strcmp(rte_dev_name(device), site->address.text) == 0 && rte_dev_is_probed(device);
	return is_probed;
}

int engine_site_probe(const struct engine_site *site, unsigned int queues, struct error *error)
{
	const char *address = site->address.text;
	const struct pci_text group = pci_link(address, "iommu_group");
	char arguments[32];

	/* Only an IOMMU can shut out an engine that has failed. */
	if (strcmp(pci_link(address, "driver").text, "vfio-pci") != 0 || !*group.text ||
	    strcmp(pci_attribute(address, "iommu_group/name").text, "vfio-noiommu") == 0)
		return error_set(error, -ENOTSUP,
				 "no IOMMU confines it; turn the IOMMU on (intel_iommu=on), and "
				 "bind it to vfio-pci");
	/* The module may have been loaded since DPDK started. */
	if (!rte_vfio_is_enabled("vfio"))
		rte_vfio_enable("vfio");
	snprintf(arguments, sizeof(arguments), "max_queues=%u", queues);
	return rte_eal_hotplug_add("pci", address, arguments) ? explain(&group, error) : 0;
}

/* Not rte_vfio_container_dma_map(), which takes 256 mappings and then cannot even unmap. */
int engine_sites_map(struct dma_space *space, void *page, uint64_t *address, struct error *error)
{
	struct vfio_iommu_type1_dma_map request = {
		.argsz = sizeof(request),
		.flags = VFIO_DMA_MAP_FLAG_READ | VFIO_DMA_MAP_FLAG_WRITE,
		.vaddr = (uintptr_t)page,
		.iova = (uintptr_t)page,
		.size = HUGE_PAGE_BYTES,
	};

	if (ioctl(CONTAINER_OF(space, struct engines, space)->container, VFIO_IOMMU_MAP_DMA,
		  &request))
		return error_set(error, -errno, "memory cannot be mapped for it (%m); %s",
				 errno == ENOMEM   ? "raise ulimit -l, or LimitMEMLOCK"
				 : errno == ENOSPC ? "raise vfio_iommu_type1.dma_entry_limit"
						   : "it needs an IOMMU with 48 address bits, and "
						     "DPDK 22.11.11 or as recent a release");
	*address = request.iova;
	return 0;
}

void engine_sites_unmap(struct dma_space *space, uint64_t address)
{
	struct vfio_iommu_type1_dma_unmap request = {
		.argsz = sizeof(request),
		.iova = address,
		.size = HUGE_PAGE_BYTES,
	};
	int rc = ioctl(CONTAINER_OF(space, struct engines, space)->container, VFIO_IOMMU_UNMAP_DMA,
		       &request);

	assert(rc == 0);
}
