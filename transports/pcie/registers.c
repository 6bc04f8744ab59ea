/* A device's registers and configuration space, as both ways to open it have them. */
#include <linux/pci_regs.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "transports/pcie/device.h"

enum { DEVICES_MAX = 1024 };
/* Room for the doorbells of any queue that the driver could use. Some BARs hold a large buffer. */
enum { MOST_REGISTER_BYTES = 16 * MIB };

/* The signal handler reads this, so it takes no lock. */
static struct {
	char *_Atomic base;
	_Atomic size_t bytes;
} mappings[DEVICES_MAX];

static struct sigaction earlier_action;

/*
 * A handler that may mend the fault, such as vhost's, is called so that ours stays in place.
 * Otherwise a fault recurs by itself; a signal that was sent does not.
 */
static void pass_on(int signal, siginfo_t *information, void *context)
{
	if ((earlier_action.sa_flags & (SA_SIGINFO | SA_RESETHAND)) == SA_SIGINFO &&
	    earlier_action.sa_handler != SIG_DFL && earlier_action.sa_handler != SIG_IGN) {
		earlier_action.sa_sigaction(signal, information, context);
		return;
	}
	sigaction(SIGBUS, &earlier_action, NULL);
	if (information->si_code <= 0)
		raise(signal);
}

static void on_bus_error(int signal, siginfo_t *information, void *context)
{
	const char *address = information->si_addr;
	int saved_errno = errno;

	for (size_t i = 0; i < DEVICES_MAX && information->si_code > 0; i++) {
		char *base = mappings[i].base;
		size_t bytes = mappings[i].bytes;

		if (base && address >= base && address < base + bytes &&
		    mmap(base, bytes, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
			memset(base, 0xff, PCIE_DOORBELLS_AT);
			errno = saved_errno;
			return;
		}
	}
	pass_on(signal, information, context);
	errno = saved_errno;
}

static void catch_bus_errors(void)
{
	const struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};

	sigaction(SIGBUS, &action, &earlier_action);
}

int pcie_map_registers(struct pcie_device *device, int fd, off_t offset, size_t bytes,
		       struct error *error)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (bytes <= PCIE_DOORBELLS_AT)
		return error_set(error, -ENODEV, "its first BAR has only %zu bytes", bytes);
	bytes = MIN(bytes, (size_t)MOST_REGISTER_BYTES);

	char *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
	if (base == MAP_FAILED)
		return error_set(error, -errno, "its registers cannot be mapped (%m)");
	pthread_once(&once, catch_bus_errors);
	for (size_t i = 0; i < DEVICES_MAX; i++) {
		if (atomic_compare_exchange_strong(&mappings[i].base, &(char *){NULL}, base)) {
			mappings[i].bytes = device->register_bytes = bytes;
			device->registers = base;
			return 0;
		}
	}
	munmap(base, bytes);
	return error_set(error, -ENOSPC, "%d SSDs are attached, which is the limit", DEVICES_MAX);
}

void pcie_unmap_registers(struct pcie_device *device)
{
	for (size_t i = 0; device->registers && i < DEVICES_MAX; i++) {
		if (mappings[i].base == device->registers) {
			mappings[i].bytes = 0;
			mappings[i].base = NULL;
			munmap(device->registers, device->register_bytes);
			return;
		}
	}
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
