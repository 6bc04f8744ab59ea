#include "core/env.h"

#include <ctype.h>
#include <numa.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_launch.h>
#include <rte_lcore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/buffer.h"
#include "core/latency.h"
#include "core/memory.h"
#include "core/reactor.h"
#include "core/tsan.h"

enum { DEFAULT_BUFFER_BYTES_PER_REACTOR = 256 * MIB };

static cpu_set_t first_cpus, spare_cpus;
static unsigned int lent_reactors;
static size_t buffer_bytes_per_reactor;
static void (*reactor_loop)(void);

const cpu_set_t *env_spare_cpus(void)
{
	return &spare_cpus;
}

const cpu_set_t *env_first_cpus(void)
{
	return &first_cpus;
}

static bool parse_mask(const char *text, cpu_set_t *cores)
{
	if (strncasecmp(text, "0x", 2) == 0)
		text += 2;

	size_t digits = strlen(text);
	if (digits > CPU_SETSIZE / 4)
		return false;
	for (size_t i = 0; i < digits; i++) {
		const char digit[] = {text[digits - 1 - i], '\0'};

		if (!isxdigit((unsigned char)digit[0]))
			return false;
		for (size_t bit = 0; bit < 4; bit++)
			if (strtoul(digit, NULL, 16) & (1U << bit))
				CPU_SET(4 * i + bit, cores);
	}
	return true;
}

static bool parse_core(const char **text, unsigned long *core)
{
	char *end;

	*text += strspn(*text, " ");
	if (!isdigit((unsigned char)**text))
		return false;
	*core = strtoul(*text, &end, 10);
	*text = end + strspn(end, " ");
	return *core < CPU_SETSIZE;
}

static bool parse_list(const char *text, cpu_set_t *cores)
{
	const char *end = *text == '[' ? "]" : "";

	for (text += strlen(end);; text++) {
		unsigned long first, last;

		if (!parse_core(&text, &first))
			return false;
		last = first;
		if (*text == '-') {
			text++;
			if (!parse_core(&text, &last) || last < first)
				return false;
		}
		while (first <= last)
			CPU_SET(first++, cores);
		if (*text != ',')
			return strcmp(text, end) == 0;
	}
}

int env_parse_cores(const char *text, cpu_set_t *cores, struct error *error)
{
	CPU_ZERO(cores);
	if (!(strpbrk(text, "[,-") ? parse_list(text, cores) : parse_mask(text, cores)) ||
	    CPU_COUNT(cores) == 0)
		return error_set(error, -EINVAL,
				 "\"%s\" names no cores; give a mask such as 0x3, or a list such "
				 "as [0,2-3]",
				 text);
	if (CPU_COUNT(cores) > REACTORS_MAX)
		return error_set(error, -EINVAL, "\"%s\" names %d cores; the limit is %d", text,
				 CPU_COUNT(cores), REACTORS_MAX);
	return 0;
}

static int first_cpu(const cpu_set_t *cpus)
{
	int cpu = 0;

	while (!CPU_ISSET(cpu, cpus))
		cpu++;
	return cpu;
}

/* Asks the kernel, since a core outside our affinity may still be ours to take. */
static int check_cores(const cpu_set_t *wanted, const cpu_set_t *inherited, struct error *error)
{
	cpu_set_t granted, refused;

	CPU_ZERO(&granted);
	if (sched_setaffinity(0, sizeof(*wanted), wanted) == 0)
		sched_getaffinity(0, sizeof(granted), &granted);
	sched_setaffinity(0, sizeof(*inherited), inherited);
	CPU_XOR(&refused, wanted, &granted);
	if (CPU_COUNT(&refused))
		return error_set(error, -EINVAL,
				 "core %d is absent or closed to this process, which has %d cores "
				 "starting at %d; name others with -m",
				 first_cpu(&refused), CPU_COUNT(inherited), first_cpu(inherited));
	return 0;
}

static void add_reactor(int cpu)
{
	reactors[reactor_count].index = reactor_count;
	reactors[reactor_count].numa_node = MAX(numa_node_of_cpu(cpu), 0);
	reactors[reactor_count++].cpu = cpu;
}

static int place_threads(const char *text, struct error *error)
{
	cpu_set_t inherited, cores;

	sched_getaffinity(0, sizeof(inherited), &inherited);
	CPU_ZERO(&cores);
	CPU_SET(first_cpu(&inherited), &cores);

	int rc = text ? env_parse_cores(text, &cores, error) : 0;
	if (rc || (rc = check_cores(&cores, &inherited, error)))
		return rc;

	first_cpus = spare_cpus = inherited;
	reactor_count = 0; /* an earlier start may have failed */
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &cores))
			continue;
		CPU_CLR(cpu, &spare_cpus);
		add_reactor(cpu);
	}
	if (CPU_COUNT(&spare_cpus) == 0)
		spare_cpus = inherited;
	return 0;
}

static void share_cores(unsigned int least_reactors)
{
	assert(least_reactors <= REACTORS_MAX);
	for (const struct reactor *twin = reactors; reactor_count < least_reactors; twin++)
		add_reactor(twin->cpu);
}

/* DPDK's main core is the control thread; its core i + 1 is reactor i. */
static int start_dpdk(struct error *error)
{
	char cores[sizeof(",127@1023") * (REACTORS_MAX + 1)];
	int length = snprintf(cores, sizeof(cores), "0@%d", first_cpu(&spare_cpus));

	for (unsigned int i = 0; i < reactor_count; i++)
		length += snprintf(cores + length, sizeof(cores) - (size_t)length, ",%u@%d", i + 1,
				   reactors[i].cpu);

	/*
	 * Its heap is fixed and small. Data lives in our own mappings, which find hugepages. Each
	 * bus may have only a device that cannot exist, so DPDK touches none until it is given one.
	 */
	char *arguments[] = {
		"basalt",
		"--lcores",
		cores,
		"--no-huge",
		"-m",
		"16",
		"--allow=pci:ffff:ff:1f.7",
		"--allow=dsa:wq65535.0",
		"--iova-mode=va",
		"--no-telemetry",
		"--no-shconf",
		"--log-level=*:critical",
	};
	if (rte_eal_init(ARRAY_SIZE(arguments), arguments) < 0)
		return error_set(
			error, -rte_errno, "DPDK cannot start: %s",
			access("/sys/module", F_OK)
				? "it needs /sys/module; mount sysfs, or an empty folder there"
				: rte_strerror(rte_errno));
	sched_setaffinity(0, sizeof(spare_cpus), &spare_cpus);
	latency_scale = (UINT64_C(1000000) << 32) / ticks_per_second();
	return 0;
}

static int run_reactor(void *argument)
{
	struct reactor *reactor = argument;
	char name[16];

	TSAN_ACQUIRE(&reactor_loop);
	snprintf(name, sizeof(name), "reactor_%d", reactor->cpu);
	pthread_setname_np(pthread_self(), name);
	reactor_adopt(reactor);
	buffer_pool_start(buffer_bytes_per_reactor);
	reactor_loop();
	buffer_pool_stop();
	return 0;
}

/* DPDK comes last, since only its failure is final. */
static int start_reactors_and_dpdk(struct error *error)
{
	unsigned int count = 0;
	int rc = reactor_init(&control_reactor);
	bool has_control = rc == 0;

	while (rc == 0 && count < reactor_count && (rc = reactor_init(&reactors[count])) == 0)
		count++;
	if (rc)
		error_set(error, rc, "cannot create the reactors: %s; raise ulimit -n",
			  strerror(-rc));
	else if ((rc = start_dpdk(error)) == 0)
		return 0;
	while (count)
		reactor_close(&reactors[--count]);
	if (has_control)
		reactor_close(&control_reactor);
	return rc;
}

int env_start(const struct env_options *options, struct error *error)
{
	int rc = place_threads(options->cores, error);

	if (rc)
		return rc;
	share_cores(MAX(options->least_reactors, options->lent_reactors + 1));
	lent_reactors = options->lent_reactors;
	if ((rc = start_reactors_and_dpdk(error)))
		return rc;

	memory_start(!options->no_hugepages);
	buffer_bytes_per_reactor = options->buffer_bytes ? options->buffer_bytes / reactor_count
							 : DEFAULT_BUFFER_BYTES_PER_REACTOR;
	reactor_loop = options->reactor_loop ? options->reactor_loop : reactor_run;
	reactor_adopt(&control_reactor);
	/* The threads exist already. DPDK hands each its function with a release and an acquire. */
	TSAN_RELEASE(&reactor_loop);
	for (unsigned int i = 0; i < reactor_count; i++)
		rte_eal_remote_launch(run_reactor, &reactors[i], i + 1);
	reactors_synchronize();
	return 0;
}

struct reactor *env_choose_home(void)
{
	static unsigned int turn;

	return &reactors[lent_reactors + turn++ % (reactor_count - lent_reactors)];
}

static void stop_reactor(void *unused)
{
	this_reactor->stopping = true;
}

void env_stop(void)
{
	reactors_call(stop_reactor, NULL);
	rte_eal_mp_wait_lcore();
	rte_eal_cleanup();
}

size_t env_buffer_bytes(void)
{
	return reactor_count * buffer_bytes_per_reactor;
}
