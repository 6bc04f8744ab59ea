/* Mappings of an empty file stand for an SSD that was pulled, and for a guest's vanished memory. */
#include "tests/unit/harness.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/guard.h"

static struct iovec map_nothing(void)
{
	int empty = memfd_create("empty", MFD_CLOEXEC);
	void *base = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_SHARED, empty, 0);

	close(empty);
	return (struct iovec){base, PAGE_BYTES};
}

static uint8_t byte_of(struct iovec mapping, size_t offset)
{
	return ((volatile uint8_t *)mapping.iov_base)[offset];
}

static volatile sig_atomic_t own_faults;

static void blank_the_page(int signal, siginfo_t *fault, void *context)
{
	own_faults++;
	if (mmap(fault->si_addr, PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		 0) == MAP_FAILED)
		abort();
}

static void each_fault_is_mended_by_its_own_guard_or_by_the_program(void **state)
{
	const struct sigaction action = {.sa_sigaction = blank_the_page, .sa_flags = SA_SIGINFO};
	struct iovec ssd = map_nothing(), guest = map_nothing(), released = map_nothing();
	struct error error;
	int session[2];
	char byte;

	sigaction(SIGBUS, &action, NULL);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, session), 0);
	assert_int_equal(guard_add((struct guard){ssd, -1, 16}, &error), 0);
	assert_int_equal(guard_add((struct guard){guest, session[0]}, &error), 0);
	assert_int_equal(guard_add((struct guard){released, session[0]}, &error), 0);
	guard_remove(released.iov_base);

	assert_int_equal(byte_of(released, 0), 0);
	assert_int_equal(own_faults, 1);
	assert_int_equal(byte_of(ssd, 15), 0xff);
	assert_int_equal(byte_of(ssd, 16), 0);
	assert_int_equal(read(session[1], &byte, 1), -1);
	assert_int_equal(byte_of(guest, 0), 0);
	assert_int_equal(read(session[1], &byte, 1), 0);
	assert_int_equal(own_faults, 1);
}

SUITE(guards, NEEDS_NOTHING,
      cmocka_unit_test(each_fault_is_mended_by_its_own_guard_or_by_the_program))
