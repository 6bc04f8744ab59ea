#include "core/guard.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* Enough for the 1,024 vhost sessions that DPDK takes, of nine mappings each, and 7,168 SSDs. */
enum { GUARDS_MAX = 16 * 1024 };

/* The handler takes no lock. `base` is set last, and is NULL in an entry that is free. */
static struct entry {
	char *_Atomic base;
	_Atomic size_t bytes;
	_Atomic size_t ones_bytes;
	atomic_int socket_fd;
} entries[GUARDS_MAX];
static atomic_size_t entries_used;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sigaction former;

static bool mend(const struct entry *entry, const void *address)
{
	char *base = entry->base;
	size_t bytes = entry->bytes;

	/* If the entry has changed meanwhile, it is not that of memory which is in use. */
	if (!base || (uintptr_t)address - (uintptr_t)base >= bytes || base != entry->base)
		return false;
	if (entry->socket_fd >= 0)
		shutdown(entry->socket_fd, SHUT_RDWR);
	if (mmap(base, bytes, PROT_READ | PROT_WRITE,
		 MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != base)
		return false;
	memset(base, 0xff, entry->ones_bytes);
	return true;
}

/*
 * A handler that may mend the fault is called, so that ours stays in place. Otherwise a fault
 * recurs by itself; a signal that was sent does not.
 */
static void pass_on(int number, siginfo_t *fault, void *context)
{
	if ((former.sa_flags & (SA_SIGINFO | SA_RESETHAND)) == SA_SIGINFO &&
	    former.sa_handler != SIG_DFL && former.sa_handler != SIG_IGN) {
		former.sa_sigaction(number, fault, context);
		return;
	}
	sigaction(SIGBUS, &former, NULL);
	if (fault->si_code <= 0)
		raise(number);
}

static void on_bus_error(int number, siginfo_t *fault, void *context)
{
	int saved_errno = errno;
	bool is_mended = false;

	for (size_t i = 0; !is_mended && fault->si_code > 0 && i < entries_used; i++)
		is_mended = mend(&entries[i], fault->si_addr);
	if (!is_mended)
		pass_on(number, fault, context);
	errno = saved_errno;
}

int guard_add(struct guard guard, struct error *error)
{
	size_t at = 0;

	pthread_mutex_lock(&lock);
	if (entries_used == 0)
		sigaction(SIGBUS,
			  &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
			  &former);
	while (at < entries_used && entries[at].base)
		at++;
	if (at < GUARDS_MAX) {
		entries[at].bytes = guard.mapping.iov_len;
		entries[at].ones_bytes = guard.ones_bytes;
		entries[at].socket_fd = guard.socket_fd;
		entries[at].base = guard.mapping.iov_base;
		entries_used = MAX(entries_used, at + 1);
	}
	pthread_mutex_unlock(&lock);
	return at < GUARDS_MAX ? 0
			       : error_set(error, -ENOSPC,
					   "too many guests and SSDs are attached; detach another");
}

void guard_remove(const void *base)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < entries_used; i++)
		if (entries[i].base == base)
			entries[i].base = NULL;
	pthread_mutex_unlock(&lock);
}
