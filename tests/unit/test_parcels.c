#include "tests/unit/harness.h"

#include "core/buffer.h"
#include "transports/tcp/zero_copy.h"

enum { PARCELS = 6, DATA_BYTES = 4096, PARCEL_BYTES = DATA_BYTES + 512 };

static void *send_one(struct zero_copy *sends)
{
	struct parcel *parcel = parcel_create(1, 48);
	void *data = buffer_take(DATA_BYTES);

	assert_non_null(parcel);
	parcel->buffers[parcel->buffer_count++] = data;
	zero_copy_sent(sends, parcel);
	return data;
}

static void report_out_of_order(void *unused)
{
	struct zero_copy sends;

	zero_copy_init(&sends, -1, 0);
	sends.next_number = UINT32_MAX - 2;
	for (int i = 0; i < PARCELS; i++)
		send_one(&sends);
	zero_copy_release(&sends, UINT32_MAX, 1);
	assert_int_equal(buffer_bytes_in_use(), 3 * PARCEL_BYTES);
	zero_copy_release(&sends, 2, 2);
	assert_int_equal(buffer_bytes_in_use(), 2 * PARCEL_BYTES);
	zero_copy_release(&sends, UINT32_MAX - 2, UINT32_MAX - 1);
	assert_int_equal(buffer_bytes_in_use(), 0);
	assert_false(zero_copy_is_pending(&sends));
}

static void reports_may_wrap_around_and_come_out_of_order(void **state)
{
	reactor_call(&reactors[0], report_out_of_order, NULL);
}

static void abandon_and_take_again(void *unused)
{
	struct zero_copy sends;

	zero_copy_init(&sends, -1, 0);

	const void *lost = send_one(&sends);
	zero_copy_abandon(&sends);
	assert_int_equal(buffer_bytes_in_use(), 0);

	void *next = buffer_take(DATA_BYTES);
	assert_ptr_not_equal(next, lost);
	buffer_release(next);
}

static void memory_with_no_report_is_never_used_again(void **state)
{
	reactor_call(&reactors[0], abandon_and_take_again, NULL);
}

SUITE(parcels, NEEDS_REACTORS, cmocka_unit_test(reports_may_wrap_around_and_come_out_of_order),
      cmocka_unit_test(memory_with_no_report_is_never_used_again))
