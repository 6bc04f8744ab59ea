#include "core/control.h"

#include "core/task.h"

static uv_loop_t loop;
static uv_poll_t reactor_events;
static uv_prepare_t before_wait;

struct main_task {
	void (*function)(void *);
	void *argument;
};

uv_loop_t *control_loop(void)
{
	return &loop;
}

static void turn(uv_poll_t *handle, int status, int events)
{
	reactor_turn();
}

static void settle(uv_prepare_t *handle)
{
	reactor_settle();
}

static void close_handle(uv_handle_t *handle, void *unused)
{
	if (!uv_is_closing(handle))
		uv_close(handle, NULL);
}

static void run_main(void *argument)
{
	const struct main_task *main = argument;

	main->function(main->argument);
	uv_walk(&loop, close_handle, NULL);
}

int control_run(void (*main)(void *), void *argument, struct error *error)
{
	struct main_task task = {main, argument};
	int rc = uv_loop_init(&loop);

	if (rc || (rc = uv_poll_init(&loop, &reactor_events, control_reactor.epoll_fd)))
		return error_set(error, rc, "cannot create the control loop: %s", uv_strerror(rc));
	uv_poll_start(&reactor_events, UV_READABLE, turn);
	uv_prepare_init(&loop, &before_wait);
	uv_prepare_start(&before_wait, settle);
	if (task_start(run_main, &task))
		return error_no_memory(error);
	uv_run(&loop, UV_RUN_DEFAULT);
	uv_loop_close(&loop);
	return 0;
}
