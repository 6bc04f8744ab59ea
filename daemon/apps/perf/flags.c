#include "apps/perf/flags.h"

#include <argp.h>
#include <bsd/stdlib.h>
#include <ctype.h>
#include <string.h>

#include "apps/perf/printable.h"
#include "core/suggest.h"
#include "core/version.h"

enum { CONFIG = 256, NO_HUGE, OFFSET, LENGTH, SEED, TIMEOUT, GIVE_UP, OUTPUT_FORMAT };
enum { PSK = OUTPUT_FORMAT + 1, DHCHAP_KEY, DHCHAP_CTRLR_KEY };
enum { DEPTH_MAX = 65536, IO_BYTES_MAX = 1 << 30, SECONDS_MAX = 10000000, THETA_MAX = 100 };
#define SECOND_US UINT64_C(1000000)

static const struct argp_option options[] = {
	{NULL, 0, NULL, 0, "Devices. Without any, each SSD that is bound for user space is read.",
	 1},
	{"transport", 'r', "LOCATION", 0,
	 "Drive this controller: 'trtype:PCIe traddr:0000:17:00.0', or 'trtype:TCP adrfam:IPv4 "
	 "traddr:192.0.2.1 trsvcid:4420 subnqn:NQN', or the same with trtype:RDMA. Without subnqn, "
	 "each subsystem that discovery "
	 "reports. ns:N chooses one namespace. May be repeated."},
	{"json", CONFIG, "FILE", 0,
	 "Create the bdevs of this configuration, and use each that no other is stacked on."},
	{"config", 0, NULL, OPTION_ALIAS},
	{"bdev", 'T', "NAME", 0, "Use only this bdev of the configuration. May be repeated."},
	{"enable-uring", 'R', NULL, 0, "Reach each FILE through io_uring, not libaio."},
	{"offset", OFFSET, "SIZE", 0, "Leave each device's first SIZE bytes alone."},
	{"length", LENGTH, "SIZE", 0, "Use only SIZE bytes of each device."},

	{NULL, 0, NULL, 0, "Workload. A job is one device on one core.", 2},
	{"io-pattern", 'w', "NAME", 0,
	 "read, write, rw, randread (the default), randwrite, randrw, verify, unmap, write_zeroes "
	 "or flush."},
	{"io-depth", 'q', "COUNT", 0, "I/Os that each job keeps in flight (32)."},
	{"io-size", 'o', "SIZE", 0, "Bytes in each I/O, such as 512 or 128k (4k)."},
	{"rwmixread", 'M', "PERCENT", 0, "The share of reads in rw and randrw (50)."},
	{"zipf", 'F', "THETA", 0, "Skew random offsets towards the start, by Zipf's law."},
	{"seed", SEED, "NUMBER", 0, "Repeat the random choices of the run that reported this."},
	{"time", 't', "SECONDS", 0, "How long to measure (10, or with -d no limit)."},
	{"warmup-time", 'a', "SECONDS", 0, "How long to run before measuring (0)."},
	{"number-ios", 'd', "COUNT", 0,
	 "End each job after this many I/Os, or after enough to cover a share such as 100%."},
	{"continue-on-error", 'f', NULL, 0,
	 "Count failed I/O and go on. The exit status is still 1."},
	{NULL, 'Q', "COUNT", 0,
	 "The same. Only the first failure is explained, whatever COUNT is."},
	{"timeout", TIMEOUT, "SECONDS", 0, "Fail if a job completes no I/O for this long (30)."},

	{NULL, 0, NULL, 0, "Cores and memory.", 3},
	{"cpumask", 'm', "CORES", 0,
	 "A mask such as 0x3, or a list such as [0,2-3]. The default is one core."},
	{"core-mask", 0, NULL, OPTION_ALIAS},
	{NULL, 'c', "CORES|FILE", 0, "As -m if it reads as cores, and otherwise as --json."},
	{"use-every-core", 'C', NULL, 0, "Run each device on every core."},
	{"no-huge", NO_HUGE, NULL, 0, "Leave the machine's hugepages alone."},

	{NULL, 0, NULL, 0, "For controllers that are driven directly.", 4},
	{"num-qpairs", 'P', "COUNT", 0, "Spread each job's I/O over this many queues (1)."},
	{"enable-tcp-hdgst", 'H', NULL, 0, "Use header digests."},
	{"enable-tcp-ddgst", 'I', NULL, 0, "Use data digests."},
	{"keepalive", 'k', "MS", 0, "The keep-alive timeout, in milliseconds; 0 for none."},
	{"give-up", GIVE_UP, "SECONDS", 0, "Fail if a controller stays down this long (5)."},
	{"psk-path", PSK, "FILE", 0, "Use TLS, with the key in this file."},
	{"dhchap-key", DHCHAP_KEY, "FILE", 0, "Authenticate with the key in this file."},
	{"dhchap-ctrlr-key", DHCHAP_CTRLR_KEY, "FILE", 0,
	 "Have the target prove that it has this one."},

	{NULL, 0, NULL, 0, "Output.", 5},
	{"output-format", OUTPUT_FORMAT, "text|json", 0, "The form of the report (text)."},
	{"enable-sw-latency-tracking", 'L', NULL, 0,
	 "Report more percentiles. Given twice, the whole histogram too."},
	{NULL, 'l', NULL, OPTION_ALIAS},
	{"progress", 'S', "SECONDS", 0,
	 "Show progress on standard error this often (1); 0 for never."},

	{NULL, 0, NULL, 0, "Accepted for SPDK's scripts, with nothing to do here.", 6},
	{"hugemem-size", 's', "SIZE", 0, "No memory is reserved."},
	{"mem-size", 0, NULL, OPTION_ALIAS},
	{"shm-id", 'i', "ID", 0, "No memory is shared."},
	{"single-file-segments", 'g', NULL, 0, "No hugetlbfs file is made."},
	{"no-pci", 'u', NULL, 0, "A run that names its devices touches no other."},

	{NULL, 'h', NULL, OPTION_HIDDEN},
	{"version", 'v', NULL, 0, "Print the version.", -1},
	{0},
};

static const struct workload workloads[] = {
	{"randread", BDEV_READ, ORDER_RANDOM},
	{"randwrite", BDEV_WRITE, ORDER_RANDOM},
	{"randrw", BDEV_WRITE, ORDER_RANDOM, .mixed = true},
	{"read", BDEV_READ, ORDER_SEQUENTIAL},
	{"write", BDEV_WRITE, ORDER_SEQUENTIAL},
	{"rw", BDEV_WRITE, ORDER_SEQUENTIAL, .mixed = true},
	{"verify", BDEV_WRITE, ORDER_VERIFY},
	{"unmap", BDEV_UNMAP, ORDER_SEQUENTIAL},
	{"write_zeroes", BDEV_WRITE_ZEROES, ORDER_SEQUENTIAL},
	{"flush", BDEV_FLUSH, ORDER_SEQUENTIAL},
};

struct parse {
	struct flags *flags;
	const char *controller_flag; /* the last one given */
	bool has_mix;
};

PRINTF_LIKE(1) static _Noreturn void refuse(const char *format, ...)
{
	struct error error;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error.text, sizeof(error.text), format, arguments);
	va_end(arguments);
	complain(error.text);
	exit(2);
}

static bool read_digits(const char *text, uint64_t *number, char **end)
{
	errno = 0;
	*number = strtoull(text, end, 10);
	return isdigit((unsigned char)*text) && errno == 0;
}

static uint64_t parse_count(const char *flag, const char *text, uint64_t least, uint64_t most)
{
	uint64_t number;
	char *end;

	if (!read_digits(text, &number, &end) || *end || number < least || number > most)
		refuse("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", flag,
		       least, most, text);
	return number;
}

static uint64_t parse_size(const char *flag, const char *text, uint64_t least, uint64_t most)
{
	static const char units[] = "KMGT";
	uint64_t number;
	char *end;
	bool has_digits = read_digits(text, &number, &end);
	const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
	long shift = unit ? 10 * (unit - units + 1) : 0;

	if (unit)
		end += strcasecmp(end + 1, "iB") == 0 ? 3 : strcasecmp(end + 1, "B") == 0 ? 2 : 1;
	if (!has_digits || *end || number > most >> shift || number << shift < least)
		refuse("%s takes a size from %" PRIu64 " to %" PRIu64
		       " bytes, such as 4096, 128k or 1G, not \"%s\"",
		       flag, least, most, text);
	return number << shift;
}

static double parse_real(const char *flag, const char *text, double least, double most)
{
	char *end;
	double number = strtod(text, &end);

	if (end == text || *end || !(number >= least && number <= most))
		refuse("%s takes a number from %g to %.0f, not \"%s\"", flag, least, most, text);
	return number;
}

static uint64_t parse_seconds(const char *flag, const char *text, bool may_be_zero)
{
	double seconds = parse_real(flag, text, may_be_zero ? 0 : 0.001, SECONDS_MAX);

	return seconds > 0 ? MAX((uint64_t)(seconds * SECOND_US), 1000) : 0;
}

static void parse_amount(struct flags *flags, const char *text)
{
	char *end;
	bool has_digits = read_digits(text, &flags->ios_per_job, &end);

	flags->ios_in_percent = strcmp(end, "%") == 0;
	if (!has_digits || flags->ios_per_job == 0 || (*end && !flags->ios_in_percent))
		refuse("-d takes a count above 0, or a share such as 100%%, not \"%s\"", text);
}

static const struct workload *parse_workload(const char *text)
{
	struct suggestion suggestion = {.typed = text};

	for (size_t i = 0; i < ARRAY_SIZE(workloads); i++) {
		if (strcmp(text, workloads[i].name) == 0)
			return &workloads[i];
		suggestion_offer(&suggestion, workloads[i].name);
	}
	refuse("there is no workload \"%s\"%s; --help lists them", text,
	       suggestion_hint(&suggestion));
}

static void add_name(struct name_list *list, const char *name)
{
	if (list->count == ARRAY_SIZE(list->items))
		refuse("more than %d devices are named, which is the limit", JOBS_MAX);
	list->items[list->count++] = name;
}

static void add_location(struct flags *flags, const char *text)
{
	struct nvme_location location;
	struct error error;
	uint32_t nsid;

	if (nvme_location_parse(text, &location, &nsid, &error))
		refuse("-r: %s", error.text);
	add_name(&flags->locations, text);
}

static bool take_device_flag(struct flags *flags, int key, const char *value)
{
	cpu_set_t cores;

	if (key == 'c')
		key = env_parse_cores(value, &cores, &(struct error){0}) == 0 ? 'm' : CONFIG;
	switch (key) {
	case 'r':
		add_location(flags, value);
		break;
	case CONFIG:
		if (flags->basalt.config_path)
			refuse("\"%s\" is a second configuration; give one", value);
		flags->basalt.config_path = value;
		break;
	case 'T':
		add_name(&flags->bdevs, value);
		break;
	case ARGP_KEY_ARG:
		add_name(&flags->files, value);
		break;
	case 'R':
		flags->use_uring = true;
		break;
	case OFFSET:
		flags->offset = parse_size("--offset", value, 0, INT64_MAX);
		break;
	case LENGTH:
		flags->length = parse_size("--length", value, 1, INT64_MAX);
		break;
	case 'm':
		flags->basalt.env.cores = value;
		break;
	case 'C':
		flags->every_core = true;
		break;
	case NO_HUGE:
		flags->basalt.env.no_hugepages = true;
		break;
	default:
		return key == 's' || key == 'i' || key == 'g' || key == 'u';
	}
	return true;
}

static bool take_workload_flag(struct parse *parse, int key, const char *value)
{
	struct flags *flags = parse->flags;

	switch (key) {
	case 'w':
		flags->workload = parse_workload(value);
		break;
	case 'q':
		flags->depth = (uint32_t)parse_count("-q", value, 1, DEPTH_MAX);
		break;
	case 'o':
		flags->io_bytes = (uint32_t)parse_size("-o", value, 512, IO_BYTES_MAX);
		break;
	case 'M':
		flags->read_percent = (uint32_t)parse_count("-M", value, 0, 100);
		parse->has_mix = true;
		break;
	case 'F':
		flags->zipf_theta = parse_real("-F", value, 0, THETA_MAX);
		break;
	case SEED:
		flags->seed = parse_count("--seed", value, 0, INT64_MAX);
		break;
	case 't':
		flags->run_us = parse_seconds("-t", value, false);
		break;
	case 'a':
		flags->warm_up_us = parse_seconds("-a", value, true);
		break;
	case 'd':
		parse_amount(flags, value);
		break;
	case 'f':
	case 'Q':
		flags->keep_going = true;
		break;
	case TIMEOUT:
		flags->timeout_us = parse_seconds("--timeout", value, false);
		break;
	default:
		return false;
	}
	return true;
}

static const struct nvme_secret *read_key(struct parse *parse, const char *flag, const char *path,
					  enum nvme_secret_kind kind, struct nvme_secret *key)
{
	struct error error;

	parse->controller_flag = flag;
	if (nvme_secret_read(path, key, &error))
		refuse("%s: %s", flag, error.text);
	if (key->kind != kind)
		refuse("%s takes %s, and %s holds another kind", flag,
		       nvme_secret_kind_to_text(kind), path);
	return key;
}

static bool take_controller_flag(struct parse *parse, int key, const char *value)
{
	struct flags *flags = parse->flags;

	switch (key) {
	case 'P':
		parse->controller_flag = "-P";
		flags->queues = (uint32_t)parse_count("-P", value, 1, QUEUES_PER_JOB_MAX);
		break;
	case 'H':
		parse->controller_flag = "-H";
		flags->nvme.header_digest = true;
		break;
	case 'I':
		parse->controller_flag = "-I";
		flags->nvme.data_digest = true;
		break;
	case 'k':
		parse->controller_flag = "-k";
		flags->nvme.keep_alive_ms = (uint32_t)parse_count("-k", value, 0, UINT32_MAX);
		break;
	case PSK:
		flags->nvme.psk =
			read_key(parse, "--psk-path", value, NVME_SECRET_TLS, &flags->psk);
		break;
	case DHCHAP_KEY:
		flags->nvme.dhchap_key = read_key(parse, "--dhchap-key", value, NVME_SECRET_CHAP,
						  &flags->dhchap_key);
		break;
	case DHCHAP_CTRLR_KEY:
		flags->nvme.dhchap_ctrlr_key = read_key(parse, "--dhchap-ctrlr-key", value,
							NVME_SECRET_CHAP, &flags->dhchap_ctrlr_key);
		break;
	case GIVE_UP:
		parse->controller_flag = "--give-up";
		flags->nvme.give_up_ms = parse_seconds("--give-up", value, false) / 1000;
		break;
	default:
		return false;
	}
	return true;
}

static bool take_output_flag(const struct argp_state *state, struct flags *flags, int key,
			     const char *value)
{
	switch (key) {
	case OUTPUT_FORMAT:
		flags->json = strcmp(value, "json") == 0;
		if (!flags->json && strcmp(value, "text") != 0)
			refuse("--output-format takes text or json, not \"%s\"", value);
		break;
	case 'L':
	case 'l':
		flags->latency_detail++;
		break;
	case 'S':
		flags->progress_us = parse_seconds("-S", value, true);
		break;
	case 'h':
		argp_state_help(state, stdout, ARGP_HELP_STD_HELP);
		break;
	case 'v':
		puts("Basalt v" BASALT_VERSION);
		exit(EXIT_SUCCESS);
	default:
		return false;
	}
	return true;
}

static error_t take_flag(int key, char *value, struct argp_state *state)
{
	struct parse *parse = state->input;
	bool taken = take_device_flag(parse->flags, key, value) ||
		     take_workload_flag(parse, key, value) ||
		     take_controller_flag(parse, key, value) ||
		     take_output_flag(state, parse->flags, key, value);

	return taken ? 0 : ARGP_ERR_UNKNOWN;
}

static void settle_workload(struct flags *flags, bool has_mix)
{
	const struct workload *workload = flags->workload;

	/* Scripts that run a list of workloads pass -M to all of them. */
	if (has_mix && !workload->mixed)
		complain("-M is ignored, since only rw and randrw mix reads and writes");
	if (!workload->mixed)
		flags->read_percent = workload->op == BDEV_READ ? 100 : 0;
	if (!flags->run_us && !flags->ios_per_job)
		flags->run_us = 10 * SECOND_US;

	if (flags->zipf_theta > 0 && workload->order != ORDER_RANDOM)
		refuse("-F needs randread, randwrite or randrw, not %s", workload->name);
	if (flags->keep_going && workload->order == ORDER_VERIFY)
		refuse("-f cannot go with verify, since a failed write leaves its blocks unknown");
	if (flags->ios_per_job && flags->warm_up_us)
		refuse("-d counts every I/O, so it cannot go with a warm-up; leave out -a");
	if (flags->queues > flags->depth)
		refuse("-P %u is more queues than -q %u can fill", flags->queues, flags->depth);
}

static void settle_devices(struct flags *flags, const char *controller_flag)
{
	if (flags->bdevs.count && !flags->basalt.config_path)
		refuse("-T chooses among the bdevs of a configuration; give one with --json");
	if (flags->use_uring && !flags->files.count)
		refuse("-R is for the files that are named after the flags; name one");
	if (!flags->locations.count && !flags->files.count && !flags->basalt.config_path) {
		if (flags_change_data(flags))
			refuse("%s destroys data, so name its devices: with -r, with --json, or as "
			       "files",
			       flags->workload->name);
		add_name(&flags->locations, "trtype:PCIe");
	}
	if (controller_flag && !flags->locations.count)
		refuse("%s is for the controllers that -r names, and there are none",
		       controller_flag);
	if (flags->locations.count && howmany(flags->depth, flags->queues) > NVME_QUEUE_DEPTH_MAX)
		refuse("-q %u is more than %d for each queue; add queues with -P", flags->depth,
		       NVME_QUEUE_DEPTH_MAX);
}

void flags_parse(int count, char **arguments, struct flags *flags)
{
	static const struct argp parser = {
		options, take_flag, "[FILE]...",
		"Measures NVMe controllers, bdevs, and files or block devices of the kernel's. "
		"Workloads that write destroy what the devices hold."};
	struct parse parse = {flags};

	*flags = (struct flags){
		.nvme = nvme_default_options,
		.workload = &workloads[0],
		.read_percent = 50,
		.depth = 32,
		.queues = 1,
		.io_bytes = 4 * KIB,
		.seed = arc4random(),
		.timeout_us = 30 * SECOND_US,
		.progress_us = SECOND_US,
	};
	flags->nvme.give_up_ms = 5000;
	argp_err_exit_status = 2;
	argp_parse(&parser, count, arguments, 0, NULL, &parse);
	settle_workload(flags, parse.has_mix);
	settle_devices(flags, parse.controller_flag);
}
