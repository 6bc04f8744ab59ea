#include "tests/unit/harness.h"

#include <string.h>

#include "core/buffer.h"

enum { SLOTS = 200, SMALLEST_BYTES = 512 };

struct loan {
	unsigned char *buffer;
	size_t bytes;
};

static size_t room_for(size_t bytes)
{
	size_t room = SMALLEST_BYTES;

	while (room < bytes)
		room *= 2;
	return room;
}

/* Every class is as likely as any other, and so are the sizes at its edges. */
static size_t random_size(struct random *random)
{
	size_t top = BUFFER_MAX_BYTES >> random_below(random, 14);
	const size_t choices[] = {top, top / 2 + 1, 1 + random_below(random, top)};

	return choices[random_below(random, ARRAY_SIZE(choices))];
}

static void check_place(const struct loan *loans, const struct loan *loan)
{
	uintptr_t start = (uintptr_t)loan->buffer;

	assert_int_equal(start % room_for(loan->bytes), 0);
	for (const struct loan *other = loans; other < loans + SLOTS; other++)
		if (other != loan && other->buffer)
			assert_true(start + loan->bytes <= (uintptr_t)other->buffer ||
				    start >= (uintptr_t)other->buffer + other->bytes);
}

/* The pool keeps its own links at the start of buffers, so that is where it could do damage. */
static void mark(const struct loan *loan)
{
	memset(loan->buffer, (unsigned char)loan->bytes, MIN(loan->bytes, 64));
	loan->buffer[loan->bytes - 1] = (unsigned char)loan->bytes;
}

static void give_back(struct loan *loan)
{
	for (size_t i = 0; i < MIN(loan->bytes, 64); i++)
		assert_int_equal(loan->buffer[i], (unsigned char)loan->bytes);
	assert_int_equal(loan->buffer[loan->bytes - 1], (unsigned char)loan->bytes);
	buffer_release(loan->buffer);
	loan->buffer = NULL;
}

static void churn(void *unused)
{
	struct random random = random_start(this_reactor->index);
	struct loan loans[SLOTS] = {0};
	size_t in_use = 0, refusals = 0;

	for (int step = 0; step < 20000; step++) {
		struct loan *loan = &loans[random_below(&random, SLOTS)];
		bool urgent = random_below(&random, 4) == 0;

		assert_int_equal(buffer_bytes_in_use(), in_use);
		if (loan->buffer) {
			in_use -= room_for(loan->bytes);
			give_back(loan);
			continue;
		}
		loan->bytes = random_size(&random);
		loan->buffer = urgent ? buffer_take_urgent(loan->bytes) : buffer_take(loan->bytes);
		if (!loan->buffer) {
			assert_true(!urgent && in_use + room_for(loan->bytes) > TEST_POOL_BYTES);
			refusals++;
			continue;
		}
		assert_true(urgent || in_use + loan->bytes <= TEST_POOL_BYTES);
		in_use += room_for(loan->bytes);
		check_place(loans, loan);
		mark(loan);
	}
	for (size_t i = 0; i < SLOTS; i++)
		if (loans[i].buffer)
			give_back(&loans[i]);
	assert_int_equal(buffer_bytes_in_use(), 0);
	assert_int_not_equal(refusals, 0);
}

static void buffers_are_aligned_disjoint_and_counted(void **state)
{
	reactors_call(churn, NULL);
}

static void take_one_elsewhere(void *unused)
{
	void *buffer = buffer_take(BUFFER_MAX_BYTES);

	assert_non_null(buffer);
	buffer_release(buffer);
}

/* Small buffers, so that several slabs fill. */
static void *taken[TEST_POOL_BYTES / PAGE_BYTES];

static void fill_pool(void *unused)
{
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++) {
		taken[i] = buffer_take(PAGE_BYTES);
		assert_non_null(taken[i]);
	}
	assert_null(buffer_take(1));
}

static void pass_limit_and_empty_pool(void *unused)
{
	void *urgent = buffer_take_urgent(2 * PAGE_BYTES);

	assert_non_null(urgent);
	buffer_release(taken[0]);
	assert_null(buffer_take(1));
	buffer_release(urgent);
	assert_ptr_equal(buffer_take(PAGE_BYTES), taken[0]);
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
		buffer_release(taken[i]);
}

static void a_full_pool_serves_only_urgent_work_and_stops_no_other_reactor(void **state)
{
	reactor_call(&reactors[0], fill_pool, NULL);
	reactor_call(&reactors[1], take_one_elsewhere, NULL);
	reactor_call(&reactors[0], pass_limit_and_empty_pool, NULL);
}

static void take_each_size_in_turn(void *unused)
{
	uintptr_t slab = 0;

	for (size_t bytes = SMALLEST_BYTES; bytes <= BUFFER_MAX_BYTES; bytes *= 2) {
		void *buffer = buffer_take(bytes);

		slab = slab ? slab : (uintptr_t)buffer / HUGE_PAGE_BYTES;
		assert_non_null(buffer);
		assert_int_equal((uintptr_t)buffer / HUGE_PAGE_BYTES, slab);
		buffer_release(buffer);
	}
}

static void an_emptied_slab_serves_any_other_size(void **state)
{
	reactor_call(&reactors[0], take_each_size_in_turn, NULL);
}

SUITE(buffers, NEEDS_REACTORS, cmocka_unit_test(buffers_are_aligned_disjoint_and_counted),
      cmocka_unit_test(a_full_pool_serves_only_urgent_work_and_stops_no_other_reactor),
      cmocka_unit_test(an_emptied_slab_serves_any_other_size))
