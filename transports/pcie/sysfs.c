/* PCI addresses, and what the kernel says of the devices that have them. */
#include <dirent.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "transports/pcie/device.h"
#include "transports/pcie/pcie.h"

#define NVME_CLASS "0x010802"
#define SET_UP "basalt-setup"

struct restriction {
	SLIST_ENTRY(restriction) link;
	struct pci_text address;
	bool allowed;
};

static SLIST_HEAD(, restriction) restrictions;
static bool all_forbidden;

/* [DOMAIN:]BUS:DEVICE.FUNCTION. fio takes colons for its own, so dots may stand for them. */
static int parse_address(const char *text, struct pci_text *address, struct error *error)
{
	unsigned long parts[4] = {0};
	const char *at = text;
	size_t count = 0;

	for (size_t digits;
	     count < 4 && (digits = strspn(at, "0123456789abcdefABCDEF")) && digits <= 8;) {
		memmove(parts, parts + 1, 3 * sizeof(*parts));
		parts[3] = strtoul(at, NULL, 16);
		count++;
		at += digits;
		if ((*at != ':' && *at != '.') || !at[1])
			break;
		at++;
	}
	if (*at || count < 3 || parts[1] > 0xff || parts[2] > 0x1f || parts[3] > 7)
		return error_set(error, -EINVAL,
				 "\"%.60s\" is not a PCI address; give one such as 0000:17:00.0",
				 text);
	snprintf(address->text, sizeof(address->text), "%04lx:%02lx:%02lx.%lx", parts[0], parts[1],
		 parts[2], parts[3]);
	return 0;
}

/* The rest has no meaning here, and SPDK's clients may send some of it. */
int pci_normalize(struct nvme_location *location, struct error *error)
{
	struct nvme_location normal = {0};
	struct pci_text address;
	int rc = parse_address(location->traddr, &address, error);

	if (rc)
		return rc;
	memcpy(normal.trtype, location->trtype, sizeof(normal.trtype));
	memcpy(normal.traddr, address.text, strlen(address.text));
	*location = normal;
	return 0;
}

void pcie_forbid_all(void)
{
	all_forbidden = true;
}

int pcie_restrict(const char *address, bool allowed, struct error *error)
{
	struct restriction *restriction = calloc(1, sizeof(*restriction));
	int rc = restriction ? parse_address(address, &restriction->address, error)
			     : error_no_memory(error);

	if (rc) {
		free(restriction);
		return rc;
	}
	restriction->allowed = allowed;
	SLIST_INSERT_HEAD(&restrictions, restriction, link);
	return 0;
}

const char *pci_forbidding_flag(const char *address)
{
	const struct restriction *restriction;
	bool any_allowed = false, allowed = false;

	if (all_forbidden)
		return "--no-pci";
	SLIST_FOREACH(restriction, &restrictions, link) {
		bool named = strcmp(restriction->address.text, address) == 0;

		if (named && !restriction->allowed)
			return "--pci-blocked";
		any_allowed |= restriction->allowed;
		allowed |= named;
	}
	return any_allowed && !allowed ? "--pci-allowed" : NULL;
}

struct pci_text pci_attribute(const char *address, const char *name)
{
	struct pci_text value = {0};
	char path[PATH_MAX];

	snprintf(path, sizeof(path), PCI_DEVICES "/%s/%s", address, name);

	FILE *file = fopen(path, "re");
	if (file && fgets(value.text, sizeof(value.text), file))
		value.text[strcspn(value.text, "\n")] = '\0';
	if (file)
		fclose(file);
	return value;
}

struct pci_text pci_link(const char *address, const char *name)
{
	char path[PATH_MAX], target[PATH_MAX] = "";
	struct pci_text value = {0};

	snprintf(path, sizeof(path), PCI_DEVICES "/%s/%s", address, name);
	if (readlink(path, target, sizeof(target) - 1) > 0)
		snprintf(value.text, sizeof(value.text), "%.63s", basename(target));
	return value;
}

int pci_numa_node(const char *address)
{
	const struct pci_text node = pci_attribute(address, "numa_node");

	return *node.text ? (int)strtol(node.text, NULL, 10) : -1;
}

void pci_visit_ranges(void (*visit)(uint64_t first, uint64_t last, void *context), void *context)
{
	glob_t lists = {0};

	glob(PCI_DEVICES "/*/resource", 0, NULL, &lists);
	for (size_t i = 0; i < lists.gl_pathc; i++) {
		FILE *file = fopen(lists.gl_pathv[i], "re");

		for (char line[128], *rest; file && fgets(line, sizeof(line), file);) {
			uint64_t first = strtoull(line, &rest, 16);

			visit(first, strtoull(rest, NULL, 16), context);
		}
		if (file)
			fclose(file);
	}
	globfree(&lists);
}

static int is_attachable(const struct dirent *entry)
{
	const struct pci_text driver = pci_link(entry->d_name, "driver");

	return strcmp(pci_attribute(entry->d_name, "class").text, NVME_CLASS) == 0 &&
	       (strcmp(driver.text, "vfio-pci") == 0 ||
		strcmp(driver.text, "uio_pci_generic") == 0) &&
	       !pci_forbidding_flag(entry->d_name);
}

int pci_list(struct nvme_location **found, size_t *count, struct error *error)
{
	struct dirent **entries = NULL;
	int listed = scandir(PCI_DEVICES, &entries, is_attachable, alphasort);

	*count = (size_t)MAX(listed, 0);
	*found = *count ? calloc(*count, sizeof(**found)) : NULL;
	for (size_t i = 0; i < *count; i++) {
		if (*found) {
			snprintf((*found)[i].trtype, sizeof((*found)[i].trtype), "PCIe");
			snprintf((*found)[i].traddr, sizeof((*found)[i].traddr), "%s",
				 entries[i]->d_name);
		}
		free(entries[i]);
	}
	free(entries);
	if (*count == 0)
		return error_set(error, -ENODEV,
				 "no SSD is bound for user space; bind one with " SET_UP
				 " bind ADDRESS");
	return *found ? 0 : error_no_memory(error);
}

int pci_open(const char *address, struct pcie_device **device, struct error *error)
{
	const struct pci_text class = pci_attribute(address, "class");
	const struct pci_text driver = pci_link(address, "driver");
	const char *flag = pci_forbidding_flag(address);

	if (flag)
		return error_set(error, -EPERM,
				 "%s rules it out; start the daemon with other flags", flag);
	if (!*class.text)
		return error_set(error, -ENODEV,
				 "there is no PCI device with that address; " SET_UP
				 " status lists the SSDs");
	if (strcmp(class.text, NVME_CLASS) != 0)
		return error_set(error, -ENODEV,
				 "it is not an NVMe controller (its class is %s); " SET_UP
				 " status lists those",
				 class.text);
	if (strcmp(driver.text, "vfio-pci") == 0)
		return vfio_open(address, device, error);
	if (strcmp(driver.text, "uio_pci_generic") == 0)
		return uio_open(address, device, error);

	const char *caveat =
		*pci_link(address, "iommu_group").text
			? ""
			: " (it has no IOMMU group, so that will take uio_pci_generic, "
			  "root and hugepages, unless the IOMMU is turned on)";
	if (*driver.text)
		return error_set(error, -EBUSY,
				 "it is still bound to the kernel's %s driver; run " SET_UP
				 " bind %s%s",
				 driver.text, address, caveat);
	return error_set(error, -ENODEV, "it is bound to no driver; run " SET_UP " bind %s%s",
			 address, caveat);
}
