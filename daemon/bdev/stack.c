#include "bdev/stack.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bdev/internal.h"
#include "bdev/settings.h"
#include "core/log.h"

/* Submitting and evicting recurse through the layers, on a stack of fixed size. */
enum { LAYERS_MAX = 16, WAITING_MAX = 4096 };

static TAILQ_HEAD(, bdev_stack) waiting = TAILQ_HEAD_INITIALIZER(waiting);
static size_t waiting_count;

static struct bdev *upper_of(const struct bdev_claim *claim)
{
	return &CONTAINER_OF(claim, struct bdev_stack, base)->bdev;
}

static void evict_await(struct bdev_claim *claim)
{
	if (upper_of(claim)->locked)
		event_await(&bdevs_changed);
	else
		bdev_unregister_await(upper_of(claim));
}

static void grown(struct bdev_claim *claim)
{
	bdev_reshape(upper_of(claim), claim->bdev->block_count, claim->bdev->read_only);
}

static const char *connected_host(const struct bdev_claim *claim)
{
	return bdev_connected_host(upper_of(claim));
}

static const struct bdev_claim_ops claim_ops = {evict_await, grown, connected_host};

bool bdev_stack_is_divided(const struct bdev *bdev)
{
	const struct bdev_claim *claim = bdev->base ? bdev->base->claim : NULL;

	if (!claim || claim->ops != &claim_ops)
		return false;
	while (claim && claim->ops == &claim_ops)
		claim = upper_of(claim)->claim;
	return claim && claim->divides;
}

static void free_stack(struct bdev_stack *stack)
{
	free(stack->name);
	free(stack->base_name);
	free(stack);
}

static unsigned int count_layers(const struct bdev *bdev)
{
	unsigned int layers = 1;

	for (; bdev->base; layers++)
		bdev = bdev->base;
	return layers;
}

int bdev_take_after(struct bdev *bdev, const struct bdev *base, struct error *error)
{
	if (count_layers(base) >= LAYERS_MAX)
		return error_set(
			error, -EINVAL,
			"bdev \"%s\" tops a stack of %d, which is the limit; use a lower base",
			base->name, LAYERS_MAX);
	bdev->block_size = base->block_size;
	bdev->physical_block_size = base->physical_block_size;
	bdev->optimal_boundary = base->optimal_boundary;
	bdev->read_only = base->read_only;
	bdev->volatile_cache = base->volatile_cache;
	bdev->can_unmap = base->can_unmap;
	bdev->unmap_zeroes = base->unmap_zeroes;
	bdev->unmap_is_a_hint = base->unmap_is_a_hint;
	bdev->writes_from_anywhere = base->writes_from_anywhere;
	bdev->base = base;
	bdev->numa_node = base->numa_node;
	return 0;
}

static int attach(struct bdev_stack *stack, struct bdev *base, struct error *error)
{
	struct bdev *bdev = &stack->bdev;
	char owner[BDEV_NAME_MAX + 16];
	int rc = bdev_take_after(bdev, base, error);

	if (rc)
		return rc;
	bdev->block_count = base->block_count;
	bdev->shared = base->shared;
	if (bdev->ops->forwards_compare_and_write)
		bdev->shared_compare_blocks = base->shared_compare_blocks;
	bdev->unexamined = base->unexamined || base->finding;
	if (bdev->uuid_implied)
		bdev->uuid = uuid_derive(base->uuid, stack->name);

	snprintf(owner, sizeof(owner), "bdev \"%s\"", stack->name);
	stack->base.ops = &claim_ops;
	rc = bdev_claim(base, &stack->base, owner, error);
	if (rc == 0 && (rc = bdev_register(bdev, stack->name, error)))
		bdev_release_unused(&stack->base);
	return rc;
}

static int start_waiting(struct bdev_stack *stack, struct error *error)
{
	const struct bdev_stack *other;

	/* It had its base, so it is missing. To wait would hide that. */
	if (setting_returns_with_need())
		return -ENODEV;
	TAILQ_FOREACH(other, &waiting, waiting_link)
		if (strcmp(other->base_name, stack->base_name) == 0)
			return error_set(
				error, -EPERM,
				"bdev \"%s\" is already awaited by bdev \"%s\"; remove that first",
				stack->base_name, other->name);
	if (waiting_count == WAITING_MAX || strlen(stack->base_name) > BDEV_NAME_MAX ||
	    !*stack->base_name || strcmp(stack->base_name, stack->name) == 0)
		return -ENODEV;
	log_warning("bdev \"%s\" waits for its base: %s", stack->name, error->text);
	TAILQ_INSERT_TAIL(&waiting, stack, waiting_link);
	waiting_count++;
	if (stack->bdev.ops->describe)
		stack->bdev.ops->describe(&stack->bdev,
					  SETTING_KEEP(setting_key(SETTING_BDEV, stack->name)));
	return 0;
}

static void stop_waiting(struct bdev_stack *stack)
{
	TAILQ_REMOVE(&waiting, stack, waiting_link);
	waiting_count--;
}

int bdev_stack_create(struct bdev_stack *stack, const char *name, const char *base_name,
		      struct error *error)
{
	struct bdev *base;

	stack->bdev.uuid_implied = !uuid_is_set(stack->bdev.uuid);
	stack->name = strdup(name);
	stack->base_name = strdup(base_name);

	int rc = stack->name && stack->base_name ? bdev_check_name(name, error)
						 : error_no_memory(error);
	if (rc == 0)
		rc = bdev_find(base_name, NULL, &base, error) ? start_waiting(stack, error)
							      : attach(stack, base, error);
	if (rc)
		free_stack(stack);
	return rc;
}

static struct bdev_stack *find_waiting_for(const struct bdev *base)
{
	struct bdev_stack *stack;

	TAILQ_FOREACH(stack, &waiting, waiting_link)
		if (bdev_goes_by(base, stack->base_name))
			break;
	return stack;
}

/* One may wait by name and another by UUID. None goes on waiting, for that could not be saved. */
void bdev_stacks_attach(struct bdev *base)
{
	struct error error;

	for (struct bdev_stack *stack; (stack = find_waiting_for(base));) {
		stop_waiting(stack);
		if (attach(stack, base, &error)) {
			log_error("bdev \"%s\" is dropped: %s", stack->name, error.text);
			setting_lose(setting_key(SETTING_BDEV, stack->name));
			free_stack(stack);
		}
	}
}

static struct bdev_stack *find_waiting(const char *name)
{
	struct bdev_stack *stack;

	TAILQ_FOREACH(stack, &waiting, waiting_link)
		if (strcmp(stack->name, name) == 0)
			break;
	return stack;
}

bool bdev_stack_is_waiting(const char *name)
{
	return find_waiting(name) != NULL;
}

void bdev_stacks_describe_waiting(struct api_sink *sink)
{
	const struct bdev_stack *stack;

	TAILQ_FOREACH(stack, &waiting, waiting_link)
		if (stack->bdev.ops->describe)
			stack->bdev.ops->describe(&stack->bdev, sink);
}

void bdev_stacks_drop_waiting(void)
{
	struct bdev_stack *stack, *next;

	TAILQ_FOREACH_SAFE(stack, &waiting, waiting_link, next) {
		stop_waiting(stack);
		free_stack(stack);
	}
}

int bdev_stack_delete_await(const char *name, const struct bdev_ops *kind, struct error *error)
{
	struct bdev_stack *stack = find_waiting(name);

	if (!stack || stack->bdev.ops != kind)
		return bdev_delete_await(name, kind, error);
	setting_drop(setting_key(SETTING_BDEV, name));
	stop_waiting(stack);
	free_stack(stack);
	return 0;
}

void bdev_stack_destroy_await(struct bdev *bdev)
{
	struct bdev_stack *stack = CONTAINER_OF(bdev, struct bdev_stack, bdev);

	bdev_release_await(&stack->base);
	free_stack(stack);
}

void bdev_stack_forward(const struct bdev_io *io, struct bdev_io *below,
			void (*done)(struct bdev_io *, enum bdev_status))
{
	*below = (struct bdev_io){
		.bdev = CONTAINER_OF(io->bdev, struct bdev_stack, bdev)->base.bdev,
		.op = io->op,
		.first_block = io->first_block,
		.block_count = io->block_count,
		.iov = io->iov,
		.iov_count = io->iov_count,
		.fua = io->fua,
		.done = done,
	};
}
