#include "transports/vhost/guard.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "transports/vhost/message.h"

/* DPDK takes 1024 sessions, and each has its regions and a record of its requests. */
enum { GUARDS_MAX = 1024 * (VHOST_REGIONS_MAX + 1) };

/* The handler may run on any thread. `base` is set last, and is NULL in an entry that is free. */
static struct guard {
	char *_Atomic base;
	_Atomic size_t bytes;
	atomic_int socket_fd;
} guards[GUARDS_MAX];
static atomic_size_t guards_used;
static struct sigaction former;

static bool mend(const struct guard *guard, const void *address)
{
	char *base = guard->base;
	size_t bytes = guard->bytes;

	/* If the entry has changed meanwhile, it is not that of memory which is in use. */
	if (!base || (uintptr_t)address - (uintptr_t)base >= bytes || base != guard->base)
		return false;
	shutdown(guard->socket_fd, SHUT_RDWR);
	return mmap(base, bytes, PROT_READ | PROT_WRITE,
		    MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == base;
}

static void on_bus_error(int number, siginfo_t *fault, void *context)
{
	int saved_errno = errno;
	bool is_mended = false;

	for (size_t i = 0; !is_mended && fault->si_code > 0 && i < guards_used; i++)
		is_mended = mend(&guards[i], fault->si_addr);
	if (!is_mended) {
		sigaction(SIGBUS, &former, NULL);
		raise(SIGBUS);
	}
	errno = saved_errno;
}

int vhost_guard_add(int socket_fd, struct iovec mapping, struct error *error)
{
	size_t at = 0;

	if (guards_used == 0)
		sigaction(SIGBUS,
			  &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
			  &former);
	while (at < guards_used && guards[at].base)
		at++;
	if (at == GUARDS_MAX)
		return error_set(error, -ENOSPC, "too many guests are attached; detach another");
	guards[at].bytes = mapping.iov_len;
	guards[at].socket_fd = socket_fd;
	guards[at].base = mapping.iov_base;
	guards_used = MAX(guards_used, at + 1);
	return 0;
}

void vhost_guard_remove(const void *base)
{
	for (size_t i = 0; i < guards_used; i++)
		if (guards[i].base == base)
			guards[i].base = NULL;
}
