#include "nvmf/strangers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "core/log.h"
#include "nvmf/request.h"

uint32_t nvmf_max_strangers = NVMF_DEFAULT_MAX_STRANGERS;

static struct name_map sources;
static TAILQ_HEAD(, nvmf_source) with_strangers = TAILQ_HEAD_INITIALIZER(with_strangers);
static size_t total_weight;
/* For the addresses that there was no memory for. */
static struct nvmf_source others = {
	.strangers = TAILQ_HEAD_INITIALIZER(others.strangers),
	.jobs = TAILQ_HEAD_INITIALIZER(others.jobs),
};

static struct nvmf_source *source_at(const char *address)
{
	struct name_entry *entry = name_map_find(&sources, address);

	if (entry)
		return CONTAINER_OF(entry, struct nvmf_source, entry);

	struct nvmf_source *source = calloc(1, sizeof(*source));
	if (!source)
		return &others;
	TAILQ_INIT(&source->strangers);
	TAILQ_INIT(&source->jobs);
	name_map_add(&sources, &source->entry,
		     memcpy(source->address, address, sizeof(source->address)));
	return source;
}

static size_t weight_of(const struct nvmf_queue *queue)
{
	return 1 + queue->reserved_bytes / NVMF_STRANGER_BYTES;
}

/* Half of the descriptors stay for hosts that are admitted, and for devices. */
static size_t limit(void)
{
	struct rlimit descriptors = {RLIM_INFINITY};

	getrlimit(RLIMIT_NOFILE, &descriptors);
	return MIN(nvmf_max_strangers, descriptors.rlim_cur / 2);
}

/* A host opens its admin queue, and then all its I/O queues at once. That is no flood. */
static ssize_t excess_of(const struct nvmf_source *source, size_t most)
{
	return (ssize_t)source->weight - (ssize_t)(source->admitted_count ? most / 4 : 0);
}

static struct nvmf_queue *oldest_of_heaviest(size_t most)
{
	const struct nvmf_source *source, *heaviest = TAILQ_FIRST(&with_strangers);

	TAILQ_FOREACH(source, &with_strangers, link)
		if (excess_of(source, most) > excess_of(heaviest, most))
			heaviest = source;
	return TAILQ_FIRST(&heaviest->strangers);
}

static void strike_off(struct nvmf_queue *queue)
{
	struct nvmf_source *source = queue->source;

	if (!queue->is_counted)
		return;
	queue->is_counted = false;
	source->weight -= weight_of(queue);
	total_weight -= weight_of(queue);
	TAILQ_REMOVE(&source->strangers, queue, stranger_link);
	if (TAILQ_EMPTY(&source->strangers))
		TAILQ_REMOVE(&with_strangers, source, link);
}

void nvmf_stranger_arrive(struct nvmf_queue *queue)
{
	for (size_t most = limit(); total_weight && total_weight + weight_of(queue) > most;) {
		struct nvmf_queue *oldest = oldest_of_heaviest(most);

		log_warning("%s is disconnected to make room: %zu connections have yet to be "
			    "admitted; see max_unadmitted and ulimit -n",
			    nvme_address_to_text(&oldest->peer).text, most);
		strike_off(oldest);
		nvmf_queue_evict(oldest);
	}

	struct nvmf_source *source = queue->source = source_at(queue->peer.host);
	if (TAILQ_EMPTY(&source->strangers))
		TAILQ_INSERT_TAIL(&with_strangers, source, link);
	TAILQ_INSERT_TAIL(&source->strangers, queue, stranger_link);
	source->queue_count++;
	source->weight += weight_of(queue);
	total_weight += weight_of(queue);
	queue->is_stranger = queue->is_counted = true;
}

static bool has_proved_a_key(const struct nvmf_queue *queue)
{
	return queue->controller->has_tls || queue->controller->authenticates;
}

/* Discovery is open to all, so to have reached it proves nothing. */
static bool is_anonymous(const struct nvmf_queue *queue)
{
	return queue->controller->subsystem->is_discovery && !has_proved_a_key(queue);
}

void nvmf_stranger_admit(struct nvmf_queue *queue)
{
	if (queue->is_stranger && !is_anonymous(queue)) {
		strike_off(queue);
		queue->source->admitted_count++;
	}
	if (queue->is_stranger && queue->id && has_proved_a_key(queue))
		STORE_RELAXED(&queue->source->proved_at, ticks_now());
	queue->is_stranger = false;
}

void nvmf_source_forget_queue(struct nvmf_queue *queue)
{
	struct nvmf_source *source = queue->source;

	strike_off(queue);
	source->admitted_count -= !queue->is_stranger && !is_anonymous(queue);
	if (--source->queue_count || source == &others)
		return;
	name_map_remove(&sources, &source->entry);
	free(source);
}
