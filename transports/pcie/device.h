/* A PCI function that this process has to itself, by VFIO or uio. The control thread owns it. */
#pragma once

#include "core/dma.h"
#include "nvme/transport.h"

#define PCI_DEVICES "/sys/bus/pci/devices"

enum { PCIE_DOORBELLS_AT = 0x1000 };

#define PCIE_UNMAPPED_CONSEQUENCE "some I/O to an SSD is slowed by a copy"

struct pcie_device {
	/* Set by whoever opens it. */
	void *registers;
	size_t register_bytes;
	struct dma_space *dma;
	int config_fd;
	off_t config_offset;
	int recall_fd; /* readable when the kernel wants the device back, or -1 */
	/* The first two are optional, and the last two may block. */
	bool (*is_present)(const struct pcie_device *device);
	int (*reset)(struct pcie_device *device);
	void (*close)(struct pcie_device *device);

	struct nvme_controller *controller;
	struct watch recall;
	bool halted; /* it cannot reach our memory */
};

/* sysfs.c */
int pci_normalize(struct nvme_location *location, struct error *error);
int pci_list(struct nvme_location **found, size_t *count, struct error *error);
/* Blocks. Opens the device in the way that its driver calls for. */
int pci_open(const char *address, struct pcie_device **device, struct error *error);
int pci_numa_node(const char *address);
/* The flag that stands in the way of its use, or NULL. */
const char *pci_forbidding_flag(const char *address);
/* Visits each range of the bus that a device or a bridge answers to. */
void pci_visit_ranges(void (*visit)(uint64_t first, uint64_t last, void *context), void *context);

struct pci_text {
	char text[64];
};

/* The first line of one of the device's attributes, or the last part of one of its links; or "". */
struct pci_text pci_attribute(const char *address, const char *name);
struct pci_text pci_link(const char *address, const char *name);

int vfio_open(const char *address, struct pcie_device **device, struct error *error);
int uio_open(const char *address, struct pcie_device **device, struct error *error);

/* registers.c */
/* From now on, registers that vanish read as all ones, and do not kill the process. */
int pcie_map_registers(struct pcie_device *device, int fd, off_t offset, size_t bytes,
		       struct error *error);
void pcie_unmap_registers(struct pcie_device *device);
int pcie_allow_dma(const struct pcie_device *device, bool allowed);

/* power.c */
uint32_t pcie_read_register(struct nvme_controller *controller, uint32_t offset);
void pcie_write_register(struct nvme_controller *controller, uint32_t offset, uint32_t value);
uint64_t pcie_capabilities(struct nvme_controller *controller);
/* Tells the driver if the controller has gone or failed. */
void pcie_check_health(struct nvme_controller *controller);
/* Leaves the controller disabled, and free to reach memory. */
int pcie_prepare_await(struct nvme_controller *controller, struct error *error);
/* Returns when it cannot reach memory, whatever state it is in. */
void pcie_halt_await(struct nvme_controller *controller);
