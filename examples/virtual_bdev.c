/*
 * Adds a kind of bdev, which guards the first blocks of another against change, and uses it: it
 * tries a write on each side of the boundary. What the second of those blocks held is lost.
 *
 *	cc virtual_bdev.c $(pkg-config --cflags --libs basalt) -o virtual_bdev
 *	./virtual_bdev CONFIG BASE_BDEV
 */
#include <basalt/basalt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GUARDED_BLOCKS = 8 };

/* The module. Its I/O runs on reactors. */

struct forwarded {
	struct bdev_io *io;
	struct bdev_io below;
};

static struct forwarded **forwarded_of(struct bdev_io *io)
{
	return (struct forwarded **)io->scratch;
}

static struct bdev_io *take_back(struct bdev_io *below)
{
	struct forwarded *forwarded = CONTAINER_OF(below, struct forwarded, below);
	struct bdev_io *io = forwarded->io;

	bdev_stack_take_result(io, below);
	buffer_release(forwarded);
	return io;
}

static void below_done(struct bdev_io *below, enum bdev_status status)
{
	bdev_complete(take_back(below), status);
}

static enum bdev_status guard_submit(struct bdev_io *io)
{
	if (bdev_op_changes(io->op) && io->first_block < GUARDED_BLOCKS)
		return BDEV_READ_ONLY;

	struct forwarded *forwarded = buffer_take_urgent(sizeof(*forwarded));
	if (!forwarded)
		return BDEV_NO_MEMORY;
	forwarded->io = io;
	*forwarded_of(io) = forwarded;
	bdev_stack_forward(io, &forwarded->below, below_done);

	enum bdev_status status = bdev_submit(&forwarded->below);
	if (status != BDEV_PENDING)
		take_back(&forwarded->below);
	return status;
}

static void guard_abort(struct bdev_io *io)
{
	bdev_abort(&(*forwarded_of(io))->below);
}

static const struct bdev_ops guard_ops = {
	.product_name = "Guard",
	.method_prefix = "bdev_guard",
	.submit = guard_submit,
	.abort = guard_abort,
	.destroy_await = bdev_stack_destroy_await,
};

static int guard_create(const char *name, const char *base_name, struct error *error)
{
	struct bdev_stack *guard = calloc(1, sizeof(*guard));

	if (!guard)
		return error_no_memory(error);
	guard->bdev.ops = &guard_ops;
	return bdev_stack_create(guard, name, base_name, error);
}

/* Its user, which could use any other bdev in the same way. */

struct writer {
	struct bdev_claim claim;
	struct event released;
	struct message start;
	struct bdev_io io;
	enum bdev_status status;
	struct task *waiter;
};

/* Were the device deleted meanwhile, that would wait for these few writes. */
static void evict_await(struct bdev_claim *claim)
{
	event_await(&CONTAINER_OF(claim, struct writer, claim)->released);
}

static const struct bdev_claim_ops claim_ops = {.evict_await = evict_await};

static void write_done(struct bdev_io *io, enum bdev_status status)
{
	struct writer *writer = CONTAINER_OF(io, struct writer, io);

	writer->status = status;
	task_wake(writer->waiter);
}

static void start_write(struct message *message)
{
	struct writer *writer = CONTAINER_OF(message, struct writer, start);
	enum bdev_status status = bdev_submit(&writer->io);

	if (status != BDEV_PENDING)
		write_done(&writer->io, status);
}

static void try_write_await(struct writer *writer, uint64_t block, const struct iovec *data)
{
	writer->io = (struct bdev_io){
		.bdev = writer->claim.bdev,
		.op = BDEV_WRITE,
		.first_block = block,
		.block_count = 1,
		.iov = data,
		.iov_count = 1,
		.done = write_done,
	};
	writer->waiter = task_current();
	writer->start.run = start_write;
	reactor_send(&reactors[0], &writer->start);
	task_wake_await();
	printf("Block %" PRIu64 ": %s\n", block,
	       writer->status == BDEV_OK	  ? "written"
	       : writer->status == BDEV_READ_ONLY ? "refused"
						  : "failed");
}

static int main_await(void *base_name, struct error *error)
{
	static struct writer writer = {.claim.ops = &claim_ops};
	struct bdev *bdev;
	int rc;

	if ((rc = bdev_find(base_name, NULL, &bdev, error)) ||
	    (rc = guard_create("Guard0", base_name, error)) ||
	    (rc = bdev_find("Guard0", &guard_ops, &bdev, error)) ||
	    (rc = bdev_claim(bdev, &writer.claim, "the example", error)))
		return rc;

	struct iovec data = {region_map(bdev->block_size), bdev->block_size};
	if (data.iov_base) {
		memset(data.iov_base, '*', data.iov_len);
		try_write_await(&writer, GUARDED_BLOCKS - 1, &data);
		try_write_await(&writer, GUARDED_BLOCKS, &data);
		region_unmap(data.iov_base, data.iov_len);
	}
	bdev_release_await(&writer.claim);
	event_signal(&writer.released);
	return data.iov_base ? 0 : error_no_memory(error);
}

int main(int count, char **arguments)
{
	struct error error = {"give a configuration file, and the name of one of its bdevs"};

	if (count == 3 && basalt_run(&(struct basalt_options){.config_path = arguments[1]},
				     main_await, arguments[2], &error) == 0)
		return EXIT_SUCCESS;
	fprintf(stderr, "%s\n", error.text);
	return EXIT_FAILURE;
}
