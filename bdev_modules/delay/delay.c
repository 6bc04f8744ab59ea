#include "bdev_modules/delay/delay.h"

#include <stdlib.h>

#include "bdev/settings.h"
#include "bdev/stack.h"

struct delay {
	struct bdev_stack stack;
	_Atomic uint64_t latency_us[API_LATENCY_TYPE_P99_WRITE + 1];
};

struct delayed_io {
	struct bdev_io *io;
	struct bdev_io below;
	struct timer timer;
};

static struct delay *delay_of(const struct bdev *bdev)
{
	return CONTAINER_OF(bdev, struct delay, stack.bdev);
}

/* NULL once the I/O is aborted. */
static struct delayed_io **state_of(struct bdev_io *io)
{
	return (struct delayed_io **)io->scratch;
}

static void below_done(struct bdev_io *below, enum bdev_status status)
{
	struct delayed_io *delayed = CONTAINER_OF(below, struct delayed_io, below);
	struct bdev_io *io = delayed->io;

	bdev_stack_take_result(io, below);
	buffer_release(delayed);
	bdev_complete(io, status);
}

static void pass_down(struct timer *timer)
{
	struct delayed_io *delayed = CONTAINER_OF(timer, struct delayed_io, timer);
	enum bdev_status status = bdev_submit(&delayed->below);

	if (status != BDEV_PENDING)
		below_done(&delayed->below, status);
}

/* As in SPDK, only reads and writes wait. */
static uint64_t choose_latency_us(const struct bdev_io *io)
{
	static _Thread_local unsigned int seed;
	const struct delay *delay = delay_of(io->bdev);
	bool slow = rand_r(&seed) % 100 == 0;

	if (io->op == BDEV_READ || io->op == BDEV_COMPARE)
		return delay
			->latency_us[slow ? API_LATENCY_TYPE_P99_READ : API_LATENCY_TYPE_AVG_READ];
	if (io->op == BDEV_WRITE || io->op == BDEV_COMPARE_AND_WRITE)
		return delay->latency_us[slow ? API_LATENCY_TYPE_P99_WRITE
					      : API_LATENCY_TYPE_AVG_WRITE];
	return 0;
}

static enum bdev_status submit(struct bdev_io *io)
{
	struct delayed_io *delayed = buffer_take_urgent(sizeof(*delayed));

	if (!delayed)
		return BDEV_NO_MEMORY;
	*delayed = (struct delayed_io){.io = io, .timer.expired = pass_down};
	*state_of(io) = delayed;
	bdev_stack_forward(io, &delayed->below, below_done);
	timer_arm(&delayed->timer, ticks_now() + ticks_from_us(choose_latency_us(io)));
	return BDEV_PENDING;
}

static void abort_io(struct bdev_io *io)
{
	struct delayed_io *delayed = *state_of(io);

	if (!delayed)
		return;
	if (!delayed->timer.armed) {
		bdev_abort(&delayed->below);
		return;
	}
	timer_cancel(&delayed->timer);
	buffer_release(delayed);
	*state_of(io) = NULL;
	bdev_complete_later(io, BDEV_ABORTED);
}

static struct api_bdev_delay_create parameters_of(const struct bdev *bdev)
{
	const struct delay *delay = delay_of(bdev);

	return (struct api_bdev_delay_create){
		.name = delay->stack.name,
		.base_bdev_name = delay->stack.base_name,
		.uuid = bdev->uuid,
		.avg_read_latency = delay->latency_us[API_LATENCY_TYPE_AVG_READ],
		.p99_read_latency = delay->latency_us[API_LATENCY_TYPE_P99_READ],
		.avg_write_latency = delay->latency_us[API_LATENCY_TYPE_AVG_WRITE],
		.p99_write_latency = delay->latency_us[API_LATENCY_TYPE_P99_WRITE],
	};
}

static void describe(const struct bdev *bdev, struct api_sink *sink)
{
	struct api_bdev_delay_create params = parameters_of(bdev);

	params.uuid = bdev_described_uuid(bdev, sink);
	/* The base may have been given by a UUID or an alias that does not last. */
	if (bdev->base && (sink->for_state || !bdev_goes_by(bdev->base, params.base_bdev_name)))
		params.base_bdev_name = bdev->base->name;
	api_emit_bdev_delay_create(sink, &params);
}

static void report(const struct bdev *bdev, struct arena *arena,
		   struct api_driver_specific *details)
{
	details->has_delay = true;
	details->delay = parameters_of(bdev);
}

const struct bdev_ops delay_ops = {
	.product_name = "delay",
	.method_prefix = "bdev_delay",
	.submit = submit,
	.abort = abort_io,
	.describe = describe,
	.report = report,
	.destroy_await = bdev_stack_destroy_await,
	.forwards_compare_and_write = true,
};

int delay_create(const struct api_bdev_delay_create *params, struct error *error)
{
	struct delay *delay = malloc(sizeof(*delay));

	if (!delay)
		return error_no_memory(error);
	*delay = (struct delay){
		.stack.bdev = {.ops = &delay_ops, .uuid = params->uuid},
		.latency_us[API_LATENCY_TYPE_AVG_READ] = params->avg_read_latency,
		.latency_us[API_LATENCY_TYPE_P99_READ] = params->p99_read_latency,
		.latency_us[API_LATENCY_TYPE_AVG_WRITE] = params->avg_write_latency,
		.latency_us[API_LATENCY_TYPE_P99_WRITE] = params->p99_write_latency,
	};
	return bdev_stack_create(&delay->stack, params->name, params->base_bdev_name, error);
}

int delay_update(const struct api_bdev_delay_update_latency *params, struct error *error)
{
	struct bdev *bdev;
	int rc = bdev_find(params->delay_bdev_name, &delay_ops, &bdev, error);

	if (rc)
		return rc;
	delay_of(bdev)->latency_us[params->latency_type] = params->latency_us;
	bdev_keep(bdev);
	return 0;
}
