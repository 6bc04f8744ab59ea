#include "apps/basaltd/flags.h"

#include <argp.h>
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "apps/basaltd/successor.h"
#include "core/version.h"
#include "transports/pcie/pcie.h"

enum { NO_HUGE = 256, WAIT_FOR_RPC, STATE_DIR, TAKE_OVER, LARGEST_MEBIBYTES = 1 << 24 };

static const struct argp_option options[] = {
	{"cpumask", 'm', "CORES", 0,
	 "Run a reactor on each of these cores: a mask such as 0x3, or a list such as [0,2-3]. "
	 "The default is one core."},
	{"rpc-socket", 'r', "PATH", 0,
	 "Serve RPC here. The default is /run/basalt/rpc.sock for root, else basalt/rpc.sock in "
	 "$XDG_RUNTIME_DIR, else /tmp/basalt-$UID/rpc.sock."},
	{"json", 'c', "FILE", 0, "Load this configuration, as rpc.py save_config prints it."},
	{"config", 0, NULL, OPTION_ALIAS},
	{"state-dir", STATE_DIR, "DIR", 0,
	 "Save each change here before it is answered, and restore them all at the start. Once "
	 "anything is saved, -c is not read."},
	{"vhost-dir", 'S', "DIR", 0,
	 "Make the sockets of vhost controllers here. The default is the folder vhost beside the "
	 "RPC socket."},
	{"mem-size", 's', "SIZE", 0,
	 "Keep I/O buffers within SIZE MiB (or GiB, with a G). The default is 256 for each "
	 "reactor. Nothing is reserved, and RAM disks do not count."},
	{"no-huge", NO_HUGE, NULL, 0, "Leave the machine's hugepages alone."},
	{"no-pci", 'u', NULL, 0, "Refuse to attach any PCI device."},
	{"pci-allowed", 'A', "ADDRESS", 0,
	 "Refuse to attach any PCI device but those named so. None is touched until it is "
	 "attached."},
	{"pci-blocked", 'B', "ADDRESS", 0, "Refuse to attach this PCI device."},
	{"wait-for-rpc", WAIT_FOR_RPC, NULL, 0, "Take only options until framework_start_init."},
	{SUCCESSOR_FLAG, TAKE_OVER, NULL, OPTION_HIDDEN},
	{NULL, 'h', NULL, OPTION_HIDDEN},
	{"version", 'v', NULL, 0, "Print the version.", -1},
	{0},
};

static size_t parse_size(const char *text, const struct argp_state *state)
{
	char *unit;
	unsigned long long number = strtoull(text, &unit, 10);
	bool is_gibibytes = !strcasecmp(unit, "G") || !strcasecmp(unit, "GB");

	if (!isdigit((unsigned char)*text) || number > LARGEST_MEBIBYTES ||
	    !(is_gibibytes || !*unit || !strcasecmp(unit, "M") || !strcasecmp(unit, "MB")))
		argp_failure(state, argp_err_exit_status, 0,
			     "-s takes a size in MiB, such as 512 or 2G, not \"%s\"", text);
	return number * (is_gibibytes ? KIB * MIB : MIB);
}

static error_t take_flag(int key, char *value, struct argp_state *state)
{
	struct flags *flags = state->input;
	struct error error;

	switch (key) {
	case 'm':
		flags->env.cores = value;
		break;
	case 'r':
		flags->socket_path = value;
		break;
	case 'c':
		flags->config_path = value;
		break;
	case STATE_DIR:
		flags->state_folder = value;
		break;
	case 'S':
		flags->vhost_folder = value;
		break;
	case 's':
		flags->env.buffer_bytes = parse_size(value, state);
		break;
	case NO_HUGE:
		flags->env.no_hugepages = true;
		break;
	case 'u':
		pcie_forbid_all();
		break;
	case 'A':
	case 'B':
		if (pcie_restrict(value, key == 'A', &error))
			argp_failure(state, argp_err_exit_status, 0, "-%c: %s", key, error.text);
		break;
	case WAIT_FOR_RPC:
		flags->wait_for_rpc = true;
		break;
	case TAKE_OVER:
		flags->takes_over = true;
		break;
	case 'h':
		argp_state_help(state, stdout, ARGP_HELP_STD_HELP);
		break;
	case 'v':
		puts("Basalt v" BASALT_VERSION);
		exit(EXIT_SUCCESS);
	case ARGP_KEY_ARG:
		argp_failure(state, argp_err_exit_status, 0,
			     "\"%s\" is not a flag; a configuration file goes after -c", value);
		break;
	case ARGP_KEY_END:
		/* An option set in between would be saved, and a crash could then lose the file. */
		if (flags->state_folder && flags->config_path && flags->wait_for_rpc)
			argp_failure(
				state, argp_err_exit_status, 0,
				"with --state-dir, give either -c or --wait-for-rpc, not both");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

struct flags flags_parse(int count, char **arguments)
{
	static const struct argp parser = {
		options, take_flag,
		.doc = "Serves block devices over NVMe/TCP, NVMe/RDMA, iSCSI and vhost-user."};
	struct flags flags = {0};

	argp_err_exit_status = 2;
	argp_parse(&parser, count, arguments, 0, NULL, &flags);
	return flags;
}
