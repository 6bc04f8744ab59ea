/* The two rings and their doorbells. A queue is polled only while it has commands in flight. */
#include <rte_io.h>

#include "core/tsan.h"
#include "transports/pcie/wire.h"

/* The control thread does not spin. It looks soon after a command, and then ever less often. */
enum { FIRST_PAUSE_US = 20, LONGEST_PAUSE_US = 250000 };

/* As rte_write32(), but atomic, since the SSD may be a model that another thread runs. */
static void write_doorbell(volatile void *doorbell, uint16_t entry)
{
	rte_io_wmb();
	TSAN_RELEASE(doorbell);
	STORE_RELAXED((volatile _Atomic __le32 *)doorbell, htole32(entry));
}

static void ring_doorbell(struct deferred *deferred)
{
	const struct pcie_wire *wire = CONTAINER_OF(deferred, struct pcie_wire, ring);

	write_doorbell(wire->command_doorbell, wire->tail);
}

static void look_again_in(struct pcie_wire *wire, uint64_t pause_us)
{
	wire->pause_us = MIN(pause_us, LONGEST_PAUSE_US);
	timer_arm(&wire->timer, ticks_now() + ticks_from_us(wire->pause_us));
}

/* The commonest data, which needs neither a list nor a copy. */
static bool point_within_page(struct pcie_wire *wire, struct nvme_command *command,
			      const struct nvme_data *data)
{
	char *base = data->iov->iov_base;

	if (!wire->queue->id || data->skip || data->iov->iov_len < data->bytes ||
	    (uintptr_t)base % NVME_PAGE_BYTES + data->bytes > NVME_PAGE_BYTES ||
	    ((uintptr_t)base | data->bytes) % 4)
		return false;
	command->sgl = (struct nvme_sgl){.address = htole64(dma_address(wire->dma, base))};
	return command->sgl.address;
}

/* The ring has one entry more than the queue has slots, so it cannot overflow. */
bool pcie_submit(struct nvme_queue *queue, const struct nvme_command *command,
		 const struct nvme_data *data)
{
	struct pcie_wire *wire = queue->wire;
	struct nvme_command *entry = &wire->commands[wire->tail];

	*entry = *command;
	if (LIKELY(data->bytes) && !point_within_page(wire, entry, data) &&
	    !pcie_point_at_data(wire, entry, *data, &wire->held[nvme_slot_number(command->id)]))
		return false;
	wire->tail = wire->tail == wire->last_entry ? 0 : wire->tail + 1;
	deferred_schedule(&wire->ring);
	if (UNLIKELY(!wire->poller.active)) {
		if (on_control_thread())
			look_again_in(wire, FIRST_PAUSE_US);
		else
			poller_start(&wire->poller);
	}
	return true;
}

static bool has_completion(const struct pcie_wire *wire)
{
	const volatile _Atomic __le16 *status = (void *)&wire->completions[wire->head].status;

	return (le16toh(LOAD_RELAXED(status)) & 1) == wire->phase;
}

/* Takes no more than were in flight at the start, however fast their successors end. */
static bool collect(struct pcie_wire *wire)
{
	struct nvme_queue *queue = wire->queue;
	unsigned int count = 0;

	for (unsigned int most = MAX(queue->in_flight, 1); count < most && has_completion(wire);
	     count++) {
		/* The rest of the entry, and the data, must not be read before the phase. */
		rte_io_rmb();
		TSAN_ACQUIRE(&wire->completions[wire->head].status);

		const struct nvme_completion completion = wire->completions[wire->head];
		if (UNLIKELY(le16toh(completion.queue_id) != queue->id ||
			     !nvme_is_in_flight(queue, completion.command_id))) {
			nvme_queue_fault(
				queue,
				"it completed command %#x of queue %u, which is not in flight "
				"on queue %u",
				le16toh(completion.command_id), le16toh(completion.queue_id),
				queue->id);
			return true;
		}
		if (wire->head++ == wire->last_entry) {
			wire->head = 0;
			wire->phase ^= 1;
		}

		struct pcie_command *held = &wire->held[nvme_slot_number(completion.command_id)];
		if (held->first_page)
			pcie_release_pages(wire, held, nvme_has_succeeded(&completion));
		nvme_complete(queue, &completion);
	}
	if (count)
		write_doorbell(wire->completion_doorbell, wire->head);
	return count;
}

static bool poll_on_reactor(struct poller *poller)
{
	struct pcie_wire *wire = CONTAINER_OF(poller, struct pcie_wire, poller);
	bool any = collect(wire);

	if (wire->queue->in_flight)
		reactor_stay_awake();
	else
		poller_stop(poller);
	return any;
}

static void poll_on_timer(struct timer *timer)
{
	struct pcie_wire *wire = CONTAINER_OF(timer, struct pcie_wire, timer);
	struct nvme_queue *queue = wire->queue;

	if (!collect(wire) && queue->id == 0)
		pcie_check_health(queue->controller);
	if (nvme_queue_is_running(queue) && !timer->armed && (queue->in_flight || queue->id == 0))
		look_again_in(wire, wire->pause_us + wire->pause_us / 2);
}

void pcie_poll(struct nvme_queue *queue)
{
	struct pcie_wire *wire = queue->wire;

	if (wire->ring.queued) {
		deferred_cancel(&wire->ring);
		ring_doorbell(&wire->ring);
	}
	collect(wire);
}

void pcie_start(struct nvme_queue *queue)
{
	struct pcie_wire *wire = queue->wire;

	wire->phase = 1;
	wire->ring.run = ring_doorbell;
	wire->poller.poll = poll_on_reactor;
	wire->timer.expired = poll_on_timer;
}

bool pcie_stop(struct nvme_queue *queue)
{
	struct pcie_wire *wire = queue->wire;

	deferred_cancel(&wire->ring);
	poller_stop(&wire->poller);
	timer_cancel(&wire->timer);
	return queue->id == 0;
}
