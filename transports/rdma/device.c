#include "transports/rdma/device.h"

#include <fcntl.h>
#include <stdlib.h>

#include "core/log.h"
#include "transports/rdma/pair.h"
#include "transports/rdma/rdma.h"

enum { REGISTER_AGAIN_MS = 100 };

struct rdma_device_list rdma_devices;

static int register_page(struct dma_space *space, void *page, uint64_t *number, struct error *error)
{
	const struct rdma_device *device = CONTAINER_OF(space, struct rdma_device, regions);
	unsigned int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING |
			      (device->traits.has_windows ? IBV_ACCESS_MW_BIND : 0);
	struct ibv_mr *region = ibv_reg_mr(device->domain, page, HUGE_PAGE_BYTES, access);

	*number = (uintptr_t)region;
	return region ? 0 : rdma_explain(errno, "register memory", error);
}

/* A buffer in use keeps its slab, so a refusal would otherwise outlast its cause. */
uint64_t rdma_device_register_again(struct rdma_device *device, void *memory)
{
	char *page = (char *)memory - (uintptr_t)memory % HUGE_PAGE_BYTES;
	uint64_t number = 0;

	if (region_kind_at(page) != REGION_NONE && ticks_now() >= device->retry_at &&
	    dma_map(&device->regions, page, &number, &(struct error){0}))
		device->retry_at = ticks_after_ms(REGISTER_AGAIN_MS);
	return number;
}

static void deregister_page(struct dma_space *space, uint64_t number)
{
	ibv_dereg_mr((struct ibv_mr *)number); // NOLINT(*-int-to-ptr)
}

static void fail(struct rdma_device *device, const char *cause)
{
	if (device->failed)
		return;
	log_warning("RDMA device %s: %s", rdma_device_name(device), cause);
	device->failed = true;
	watch_stop(&device->events);
	for (size_t i = 0; i < ARRAY_SIZE(device->lanes); i++)
		if (device->lanes[i])
			rdma_lane_fail(device->lanes[i], cause);
	rdma_endpoint_close(&device->keeper);
}

static void on_event(struct watch *watch, uint32_t events)
{
	struct rdma_device *device = CONTAINER_OF(watch, struct rdma_device, events);
	struct ibv_async_event event = {.event_type = IBV_EVENT_DEVICE_FATAL};

	if (ibv_get_async_event(device->context, &event) == 0)
		ibv_ack_async_event(&event);
	else if (errno == EAGAIN)
		return;

	const char *text = ibv_event_type_str(event.event_type);
	switch (event.event_type) {
	case IBV_EVENT_DEVICE_FATAL:
		fail(device, "the device has failed");
		break;
	case IBV_EVENT_CQ_ERR:
		rdma_lane_fail(event.element.cq->cq_context, text);
		break;
	case IBV_EVENT_SRQ_ERR:
		rdma_lane_fail(event.element.srq->srq_context, text);
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		rdma_pair_break(event.element.qp->qp_context, RDMA_PAIR_FAILED, text);
		break;
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		rdma_pair_note_last_receive(event.element.qp->qp_context);
		break;
	case IBV_EVENT_COMM_EST:
		rdma_notify(((struct rdma_pair *)event.element.qp->qp_context)->endpoint.id,
			    event.event_type);
		break;
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_PORT_ACTIVE:
		log_notice("RDMA device %s, port %d: %s", rdma_device_name(device),
			   event.element.port_num, text);
		break;
	default:
		break;
	}
}

static void on_keeper_event(struct rdma_endpoint *keeper, const struct rdma_cm_event *event)
{
	if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL)
		fail(keeper->device, "the device is removed");
}

/*
 * An idle ID, through which we hear of the device's removal whoever else does, and which keeps
 * memory registered between connections. Where two devices share an address there may be none.
 */
static void start_keeper(struct rdma_device *device, struct rdma_cm_id *fellow)
{
	struct rdma_endpoint *keeper = &device->keeper;
	struct sockaddr_storage address = fellow->route.addr.src_storage;

	((struct sockaddr_in *)&address)->sin_port = 0;
	keeper->notify = on_keeper_event;
	if (rdma_endpoint_open(keeper, &(struct error){0}))
		return;
	if (rdma_bind_addr(keeper->id, (struct sockaddr *)&address) ||
	    keeper->id->verbs != device->context) {
		rdma_endpoint_close(keeper);
		return;
	}
	keeper->device = device;
	device->users++;
}

static int start(struct rdma_device *device, struct error *error)
{
	struct ibv_context *context = device->context;
	int rc = ibv_query_device(context, &device->limits);

	if (rc)
		return rdma_explain(rc, "query the RDMA device", error);
	device->traits = rdma_traits_of(context, &device->limits);
	if (!(device->domain = ibv_alloc_pd(context)))
		return rdma_explain(errno, "create a protection domain", error);
	device->events = (struct watch){on_event, context->async_fd};
	fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
	if ((rc = watch_start(&device->events, EPOLLIN))) {
		ibv_dealloc_pd(device->domain);
		return rdma_explain(-rc, "watch the RDMA device", error);
	}
	device->regions.map = register_page;
	device->regions.unmap = deregister_page;
	device->regions.consequence = "some I/O over RDMA may fail";
	dma_space_start(&device->regions);
	return 0;
}

int rdma_device_join(struct rdma_endpoint *endpoint, struct error *error)
{
	struct rdma_device *device;

	LIST_FOREACH(device, &rdma_devices, link)
		if (device->context == endpoint->id->verbs)
			break;
	if (device && device->failed)
		return error_set(error, -ENODEV, "the RDMA device %s is out of service",
				 rdma_device_name(device));
	if (!device) {
		if (!(device = calloc(1, sizeof(*device))))
			return error_no_memory(error);
		device->context = endpoint->id->verbs;

		int rc = start(device, error);
		if (rc) {
			free(device);
			return rc;
		}
		LIST_INSERT_HEAD(&rdma_devices, device, link);
		start_keeper(device, endpoint->id);
	}
	device->users++;
	endpoint->device = device;
	return 0;
}

void rdma_device_leave(struct rdma_device *device)
{
	if (--device->users)
		return;
	if (!device->failed)
		watch_stop(&device->events);
	for (size_t i = 0; i < ARRAY_SIZE(device->lanes); i++)
		free(device->lanes[i]);
	dma_space_stop(&device->regions);
	ibv_dealloc_pd(device->domain);
	LIST_REMOVE(device, link);
	free(device);
}

void rdma_stop(void)
{
	struct rdma_device *device, *next;

	LIST_FOREACH_SAFE(device, &rdma_devices, link, next)
		rdma_endpoint_close(&device->keeper);
}
