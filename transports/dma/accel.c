#include "transports/dma/accel.h"

#include <stdlib.h>

#include "core/log.h"
#include "core/task.h"
#include "core/worker.h"
#include "state/setting.h"
#include "transports/dma/engines.h"

#define SETTING_ACCEL "accel"

enum { MODULES = API_ACCEL_MODULE_SKELETON + 1, RETRY_MS = 100 };

static void start_retiring(struct timer *timer);

static bool wanted[MODULES];
/* The last that were found. They stay after a failure, to be reported. */
static struct engines *engines;
static bool in_use, has_failed, is_over;
static struct task_lock lock;
static struct timer retirement = {.expired = start_retiring};

static struct setting_key key_of(enum api_accel_module module)
{
	return setting_key(SETTING_ACCEL, api_accel_module_name(module));
}

static void describe(enum api_accel_module module, struct api_sink *sink)
{
	static const enum api_method scans[MODULES] = {
		[API_ACCEL_MODULE_IOAT] = API_METHOD_IOAT_SCAN_ACCEL_MODULE,
		[API_ACCEL_MODULE_DSA] = API_METHOD_DSA_SCAN_ACCEL_MODULE,
		[API_ACCEL_MODULE_SKELETON] = API_METHOD_SKELETON_SCAN_ACCEL_MODULE,
	};

	sink->emit(sink, scans[module], NULL);
}

void accel_describe(struct api_sink *sink)
{
	for (enum api_accel_module module = 0; module < (int)MODULES; module++)
		if (wanted[module])
			describe(module, sink);
	settings_describe_missing(SETTING_ACCEL, sink);
}

static void note_failure(struct message *message)
{
	has_failed = true;
	timer_arm(&retirement, 0);
}

static void attach_here(void *unused)
{
	struct engine *engine = &engines->by_reactor[this_reactor->index];

	engine->copier.failure.run = note_failure;
	if (*engine->name.text)
		copier_attach(&engine->copier);
}

/* An engine that does not finish is halted when its patience runs out. */
static void drain_here(void *is_busy)
{
	struct copier *copier = this_reactor->copier;

	if (!copier)
		return;
	copier->draining = true;
	if (copier->pieces_in_flight && !copier->halted)
		*(atomic_bool *)is_busy = true;
}

/* To close an engine takes long, and what it has in hand would wait for that. */
static void drain_await(void)
{
	for (atomic_bool is_busy = false;; is_busy = false) {
		reactors_call(drain_here, &is_busy);
		if (!is_busy)
			return;
		task_sleep_await(ticks_after_ms(1));
	}
}

static void halt_here(void *unused)
{
	if (this_reactor->copier)
		copier_halt();
}

static void detach_here(void *unused)
{
	if (this_reactor->copier)
		copier_detach();
}

static int close_engines(void *unused)
{
	engines_close(engines);
	return 0;
}

/* With the lock, as are the next three. What a failed engine had is made again by the CPU. */
static void release_await(void)
{
	if (!in_use)
		return;
	in_use = false;
	drain_await();
	reactors_call(halt_here, NULL);
	while (worker_run_await(close_engines, NULL, &(struct error){0}))
		task_sleep_await(ticks_after_ms(RETRY_MS));
	reactors_call(detach_here, NULL);
	/* Any news of a failure has come by now, since it was sent before the worker's. */
	has_failed = false;
	timer_cancel(&retirement);
	for (const struct engine *each = engines->by_reactor;
	     each < engines->by_reactor + reactor_count; each++)
		if (each->copier.fault)
			log_error("DMA engine %s %s, so the CPU makes all copies, and no data is "
				  "lost; see the kernel's log, and call %s_scan_accel_module to "
				  "try again",
				  each->name.text, each->copier.fault,
				  api_accel_module_name(engines->module));
}

static void forget_await(void)
{
	release_await();
	free(engines);
	engines = NULL;
}

struct opening {
	struct engines *engines;
	struct error *error;
};

static int open_engines(void *argument)
{
	const struct opening *opening = argument;

	return engines_open(opening->engines, opening->error);
}

static int take_await(enum api_accel_module module, struct error *error)
{
	const char *name = api_accel_module_name(module);
	struct engines *found = calloc(1, sizeof(*found));

	if (!found)
		return error_no_memory(error);
	found->module = module;

	int rc = worker_run_await(open_engines, &(struct opening){found, error}, error);
	if (rc || found->count == 0) {
		if (rc == 0)
			log_notice("no %s engine is bound to vfio-pci on a reactor's NUMA node, so "
				   "the CPU copies; basalt-setup status lists the engines",
				   name);
		free(found);
		return rc;
	}
	free(engines);
	engines = found;
	in_use = true;
	reactors_call(attach_here, NULL);
	log_notice("%s engines copy for %u of %u reactors", name, engines->count, reactor_count);
	return 0;
}

static void take_another_await(void)
{
	struct error error;

	for (enum api_accel_module module = 0; module < (int)MODULES && !in_use; module++)
		if (wanted[module] && !is_over && take_await(module, &error))
			log_warning("%s", error.text);
}

/* They share their mappings, so to shut one out is to shut out all. */
static void retire(void *unused)
{
	task_lock_await(&lock);
	if (has_failed)
		release_await();
	task_unlock(&lock);
}

static void start_retiring(struct timer *timer)
{
	if (task_start(retire, NULL))
		timer_arm(timer, ticks_after_ms(RETRY_MS));
}

int accel_enable_await(enum api_accel_module module, struct error *error)
{
	if (setting_defer())
		return error_set(error, -EAGAIN, "the daemon's predecessor has the DMA engines");
	task_lock_await(&lock);

	int rc = setting_check_wanted(error);
	if (rc == 0 && !in_use && !is_over)
		rc = take_await(module, error);
	else if (rc == 0 && in_use && engines->module != module)
		log_notice("%s engines go on copying, until accel_disable_module names them",
			   accel_module_in_use());
	if (rc == 0) {
		wanted[module] = true;
		describe(module, SETTING_KEEP(key_of(module)));
	}
	task_unlock(&lock);
	return rc;
}

int accel_disable_await(enum api_accel_module module, struct error *error)
{
	int rc = 0;

	task_lock_await(&lock);
	if (wanted[module]) {
		wanted[module] = false;
		setting_drop(key_of(module));
		if (engines && engines->module == module) {
			forget_await();
			take_another_await();
		}
	} else if (!setting_drop_if_missing(key_of(module))) {
		rc = error_set(error, -ENOENT,
			       "module %s is not enabled; framework_get_config accel lists those "
			       "that are",
			       api_accel_module_name(module));
	}
	task_unlock(&lock);
	return rc;
}

void accel_stop_await(void)
{
	is_over = true;
	task_lock_await(&lock);
	forget_await();
	task_unlock(&lock);
}

const char *accel_module_in_use(void)
{
	return in_use ? api_accel_module_name(engines->module) : "software";
}

static void report_here(void *argument)
{
	const struct engine *engine = &engines->by_reactor[this_reactor->index];
	const struct copier_counts *counts = &engine->copier.counts;

	*(struct api_accel_engine *)argument = (struct api_accel_engine){
		.name = engine->name.text,
		.lcore = (uint32_t)this_reactor->cpu,
		.in_use = in_use && !engine->copier.halted,
		.fault = engine->copier.fault,
		.executed = counts->copies,
		.num_bytes = counts->bytes,
		.ring_full = counts->ring_full,
		.unreachable = counts->unreachable,
		.redone = counts->redone,
	};
}

void accel_report(struct arena *arena, struct api_accel_stats *report)
{
	if (!engines || !ARENA_LIST(arena, &report->engines, reactor_count) ||
	    !ARENA_LIST(arena, &report->operations, 1))
		return;

	struct api_accel_operation *sum = report->operations.items;
	sum->opcode = "copy";
	sum->module_name = api_accel_module_name(engines->module);
	for (unsigned int i = 0; i < reactor_count; i++) {
		if (!*engines->by_reactor[i].name.text)
			continue;

		struct api_accel_engine *engine = &report->engines.items[report->engines.count++];
		reactor_call(&reactors[i], report_here, engine);
		sum->executed += engine->executed;
		sum->failed += engine->redone;
		sum->num_bytes += engine->num_bytes;
	}
	report->operations.count = sum->executed || sum->failed;
}
