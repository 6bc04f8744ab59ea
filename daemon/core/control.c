#include "core/control.h"

#include <semaphore.h>

#include "core/task.h"

static uv_loop_t loop;
static uv_poll_t reactor_events;
static uv_prepare_t before_wait;
static atomic_bool running;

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

	running = true;
	main->function(main->argument);
	running = false;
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

struct call {
	struct message message;
	int (*function_await)(void *argument, struct error *error);
	void *argument;
	struct error *error;
	int result;
	sem_t ended;
};

static void run_call(void *argument)
{
	struct call *call = argument;

	call->result = call->function_await(call->argument, call->error);
	sem_post(&call->ended);
}

static void start_call(struct message *message)
{
	struct call *call = CONTAINER_OF(message, struct call, message);

	if (task_start(run_call, call)) {
		call->result = error_no_memory(call->error);
		sem_post(&call->ended);
	}
}

int control_call(int (*function_await)(void *argument, struct error *error), void *argument,
		 struct error *error)
{
	struct call call = {{.run = start_call}, function_await, argument, error};

	if (this_reactor)
		return error_set(error, -EDEADLK,
				 "this call blocks, so make it from a thread of your own");
	if (!running)
		return error_set(error, -ESHUTDOWN,
				 "Basalt is not running; call basalt_start() first");
	sem_init(&call.ended, 0, 0);
	reactor_send(&control_reactor, &call.message);
	while (sem_wait(&call.ended))
		continue;
	sem_destroy(&call.ended);
	return call.result;
}
