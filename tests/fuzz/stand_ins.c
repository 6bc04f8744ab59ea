/* The functions that the linker replaces, with --wrap. All else is the daemon's own code. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <syslog.h>

#include "core/log.h"
#include "core/worker.h"
#include "rpc/methods/call.h"
#include "tests/fuzz/harness.h"

__typeof__(rpc_invoke) real_invoke __asm__("__real_rpc_invoke");
__typeof__(rpc_invoke) guarded_invoke __asm__("__wrap_rpc_invoke");
__typeof__(log_write) format_log_line __asm__("__wrap_log_write") PRINTF_LIKE(3);
__typeof__(openlog) open_no_log __asm__("__wrap_openlog");
__typeof__(worker_run_await) work_here_await __asm__("__wrap_worker_run_await");

static bool next_call_is_ours;

/*
 * A handler may open any path or connect to any address that its parameters name. So none runs
 * for an input, however that has come to a call. Those without a result seem to succeed.
 */
int guarded_invoke(enum api_method method, struct rpc_call *call, const void *params, void *result)
{
	if (next_call_is_ours) {
		next_call_is_ours = false;
		return real_invoke(method, call, params, result);
	}
	return rpc_methods[method].result ? error_set(&call->error, -EPERM, "no handler runs") : 0;
}

int fuzz_try_call_await(const char *method, const char *params, struct error *error)
{
	char *text = strdup(params);
	json_t *result = NULL;
	enum api_method index;

	CHECK(text);
	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';

	json_t *json = json_loads(text, 0, NULL);
	free(text);
	CHECK(json);
	CHECK_OK(rpc_method_find(method, &index, error), error);
	/*
	 * Nothing suspends between here and the handler. If that is not reached, the text is wrong.
	 */
	next_call_is_ours = true;

	int code = rpc_call_await(index, json, &result, error);
	CHECK_OK(next_call_is_ours, error);
	json_decref(result);
	json_decref(json);
	return code;
}

void fuzz_call_await(const char *method, const char *params)
{
	struct error error;

	CHECK_OK(fuzz_try_call_await(method, params, &error), &error);
}

/* The real log would suppress most lines unformatted, and send the others to syslog. */
void format_log_line(struct log_site *site, enum log_level level, const char *format, ...)
{
	struct error line;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line.text, sizeof(line.text), format, arguments);
	va_end(arguments);
	if (getenv("BASALT_FUZZ_LOG"))
		fprintf(stderr, "%s\n", line.text);
}

/* DPDK would connect to syslog as it starts. */
void open_no_log(const char *name, int options, int facility)
{
}

/* AddressSanitizer takes long to start a thread, and remembers each that there has been. */
int work_here_await(int (*function)(void *), void *argument, struct error *error)
{
	int rc = function(argument);

	task_yield_await();
	return rc;
}
