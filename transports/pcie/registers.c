/* A device's registers and configuration space, as both ways to open it have them. */
#include <linux/pci_regs.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/guard.h"
#include "transports/pcie/device.h"

/* Room for the doorbells of any queue that the driver could use. Some BARs hold a large buffer. */
enum { MOST_REGISTER_BYTES = 16 * MIB };

int pcie_map_registers(struct pcie_device *device, int fd, off_t offset, size_t bytes,
		       struct error *error)
{
	if (bytes <= PCIE_DOORBELLS_AT)
		return error_set(error, -ENODEV, "its first BAR has only %zu bytes", bytes);
	bytes = MIN(bytes, (size_t)MOST_REGISTER_BYTES);

	char *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
	if (base == MAP_FAILED)
		return error_set(error, -errno, "its registers cannot be mapped (%m)");

	/* The registers of an SSD that was pulled read as ones, as they do on the bus. */
	int rc = guard_add((struct guard){{base, bytes}, -1, PCIE_DOORBELLS_AT}, error);
	if (rc) {
		munmap(base, bytes);
		return rc;
	}
	device->registers = base;
	device->register_bytes = bytes;
	return 0;
}

void pcie_unmap_registers(struct pcie_device *device)
{
	if (!device->registers)
		return;
	guard_remove(device->registers);
	munmap(device->registers, device->register_bytes);
}

/* The admin queue always raises an interrupt, which nobody would handle, so the pin is shut. */
int pcie_allow_dma(const struct pcie_device *device, bool allowed)
{
	off_t offset = device->config_offset + PCI_COMMAND;
	__le16 command;

	if (pread(device->config_fd, &command, sizeof(command), offset) != sizeof(command))
		return -EIO;
	command &= ~htole16(PCI_COMMAND_MASTER);
	command |= htole16(PCI_COMMAND_MEMORY | PCI_COMMAND_INTX_DISABLE |
			   (allowed ? PCI_COMMAND_MASTER : 0));
	/* To read it back also sees out the device's writes that are on their way. */
	return pwrite(device->config_fd, &command, sizeof(command), offset) == sizeof(command) &&
			       pread(device->config_fd, &command, sizeof(command), offset) ==
				       sizeof(command)
		       ? 0
		       : -EIO;
}
