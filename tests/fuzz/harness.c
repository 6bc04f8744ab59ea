#include "tests/fuzz/harness.h"

#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "library/library.h"

enum { HANG_SECONDS = 30, MOST_VISITS = 2000, POOL_BYTES = 16 * MIB };

int LLVMFuzzerRunDriver(int *count, char ***arguments, int (*run)(const uint8_t *, size_t));
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t count, size_t room, unsigned int seed);

const char *address_options(void) __asm__("__asan_default_options");
const char *undefined_options(void) __asm__("__ubsan_default_options");

struct command_line {
	char **words; /* after the program's name */
	int count;
	bool brief;
	bool names_files; /* so they are run once each, and there is no corpus */
};

static struct fuzz_target *targets, *chosen;
static cpu_set_t inherited_cpus;
static char scratch[64], own_folder[80], seed_folder[80];
static FILE *seed_file;

/* That is far more than one input frees. To fill the usual quarantine takes most of a brief run. */
const char *address_options(void)
{
	return "quarantine_size_mb=16:allocator_release_to_os_interval_ms=-1";
}

const char *undefined_options(void)
{
	return "print_stacktrace=1";
}

void fuzz_target_register(struct fuzz_target *target)
{
	target->next = targets;
	targets = target;
}

void fuzz_fail(const char *file, int line, const char *text)
{
	fprintf(stderr, "%s:%d: a check has failed: %s\n", file, line, text);
	abort();
}

struct input input_take(struct input *input, size_t count)
{
	const struct input taken = {input->at, MIN(count, input->left)};

	input->at += taken.left;
	input->left -= taken.left;
	return taken;
}

void input_read(struct input *input, void *to, size_t count)
{
	const struct input taken = input_take(input, count);

	memset(mempcpy(to, taken.at, taken.left), 0, count - taken.left);
}

uint8_t input_u8(struct input *input)
{
	uint8_t number;

	input_read(input, &number, sizeof(number));
	return number;
}

uint16_t input_u16(struct input *input)
{
	uint16_t number;

	input_read(input, &number, sizeof(number));
	return le16toh(number);
}

char *input_text(struct input *input)
{
	char *text = strndup((const char *)input->at, input->left);

	CHECK(text);
	input_take(input, strlen(text) + 1);
	return text;
}

void seed_bytes(const void *bytes, size_t count)
{
	static unsigned int number;
	char path[sizeof(seed_folder) + 16];

	if (!seed_file) {
		snprintf(path, sizeof(path), "%s/%u", seed_folder, number++);
		seed_file = fopen(path, "we");
	}
	CHECK(seed_file && (count == 0 || fwrite(bytes, count, 1, seed_file) == 1));
}

void seed_u8(uint8_t number)
{
	seed_bytes(&number, sizeof(number));
}

void seed_u16(uint16_t number)
{
	seed_bytes(&(uint16_t){htole16(number)}, sizeof(number));
}

void seed_text(const char *text)
{
	seed_bytes(text, strlen(text));
}

void seed_end(void)
{
	CHECK(seed_file && (size_t)ftell(seed_file) <= chosen->max_bytes);
	CHECK(fclose(seed_file) == 0);
	seed_file = NULL;
}

/* A message that goes round the threads, until it has found no work for a whole round. */
struct probe {
	struct message message;
	struct task *waiter;
	unsigned int visits;
	unsigned int quiet_visits;
};

static void look_for_work(struct message *message)
{
	struct probe *probe = CONTAINER_OF(message, struct probe, message);
	struct reactor *reactor = this_reactor;
	/* `next` leads to the messages that have been taken from the mailbox with this one. */
	bool found = message->next || reactor->mailbox || reactor->first_deadline <= ticks_now() ||
		     poll(&(struct pollfd){reactor->epoll_fd, POLLIN}, 1, 0) > 0;
	unsigned int next = ++probe->visits % (reactor_count + 1);

	probe->quiet_visits = found ? 0 : probe->quiet_visits + 1;
	if (probe->quiet_visits > reactor_count + 1 || probe->visits == MOST_VISITS)
		task_wake(probe->waiter);
	else
		reactor_send(next < reactor_count ? &reactors[next] : &control_reactor, message);
}

void fuzz_settle_await(void)
{
	struct probe probe = {{.run = look_for_work}, task_current()};

	reactor_send(&reactors[0], &probe.message);
	task_wake_await();
}

const char *fuzz_folder(void)
{
	return own_folder;
}

void fuzz_write_file(const char *path, const void *bytes, size_t count)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	CHECK(fd >= 0 && write(fd, bytes, count) == (ssize_t)count);
	close(fd);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	return remove(path);
}

static void remove_scratch(void)
{
	nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

/* In memory if it can be, where a flush costs nothing. */
static void make_scratch(void)
{
	snprintf(scratch, sizeof(scratch), "%s/basalt-fuzz.XXXXXX",
		 access("/dev/shm", W_OK) == 0 ? "/dev/shm" : P_tmpdir);
	CHECK(mkdtemp(scratch) && atexit(remove_scratch) == 0);
	snprintf(own_folder, sizeof(own_folder), "%s/own", scratch);
	snprintf(seed_folder, sizeof(seed_folder), "%s/seeds", scratch);
	CHECK(mkdir(own_folder, 0700) == 0 && mkdir(seed_folder, 0700) == 0);
}

static bool skip_spin(struct poller *poller)
{
	reactor_skip_spin();
	return false;
}

/* The threads take turns, and several fuzzers may share a machine: none spins or keeps a core. */
static void share_the_cores(void *unused)
{
	static _Thread_local struct poller poller = {.poll = skip_spin};

	sched_setaffinity(0, sizeof(inherited_cpus), &inherited_cpus);
	if (!on_control_thread())
		poller_start(&poller);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t count, size_t room, unsigned int seed)
{
	return chosen->mutate ? chosen->mutate(bytes, count, room, seed)
			      : LLVMFuzzerMutate(bytes, count, room);
}

static int run_one_await(const uint8_t *bytes, size_t count)
{
	chosen->run_await((struct input){bytes, count});
	return 0;
}

/* Of two flags that disagree, libFuzzer takes the later, so the caller's come last. */
static int drive_await(void *argument, struct error *error)
{
	const struct command_line *given = argument;
	char max_len[32], timeout[32], runs[32];
	char **words = calloc((size_t)given->count + 8, sizeof(*words));
	int count = 0;

	CHECK(words);
	share_the_cores(NULL);
	reactors_call(share_the_cores, NULL);
	if (chosen->start_await)
		chosen->start_await();

	snprintf(max_len, sizeof(max_len), "-max_len=%zu", chosen->max_bytes);
	snprintf(timeout, sizeof(timeout), "-timeout=%d", HANG_SECONDS);
	snprintf(runs, sizeof(runs), "-runs=%u", chosen->brief_runs);
	words[count++] = program_invocation_name;
	words[count++] = max_len;
	words[count++] = timeout;
	if (given->brief) {
		words[count++] = "-seed=1";
		words[count++] = "-print_funcs=0";
		words[count++] = runs;
	}
	for (int i = 0; i < given->count; i++)
		words[count++] = given->words[i];
	if (!given->names_files) {
		chosen->seed_await();
		words[count++] = seed_folder;
	}
	exit(LLVMFuzzerRunDriver(&count, &words, run_one_await));
}

static int print_usage(void)
{
	fputs("usage: basalt-fuzz --target=NAME [--brief] [-FLAG=VALUE]... [FOLDER | FILE]...\n"
	      "targets:",
	      stderr);
	for (const struct fuzz_target *target = targets; target; target = target->next)
		fprintf(stderr, " %s", target->name);
	fputs("\n", stderr);
	return EXIT_FAILURE;
}

/* libFuzzer ignores the words that start with two dashes, and passes them to its subprocesses. */
static void read_word(struct command_line *line, const char *word)
{
	static const char flag[] = "--target=";
	struct stat status;

	line->brief |= strcmp(word, "--brief") == 0;
	line->names_files |= *word != '-' && stat(word, &status) == 0 && S_ISREG(status.st_mode);
	if (strncmp(word, flag, strlen(flag)) != 0)
		return;
	for (chosen = targets; chosen && strcmp(chosen->name, word + strlen(flag)) != 0;)
		chosen = chosen->next;
}

int main(int count, char **arguments)
{
	struct command_line line = {arguments + 1, count - 1};
	struct error error;

	for (int i = 0; i < line.count; i++)
		read_word(&line, line.words[i]);
	if (!chosen)
		return print_usage();

	const struct basalt_options options = {.env = {.buffer_bytes = POOL_BYTES,
						       .no_hugepages = true,
						       .least_reactors = chosen->reactors}};

	signal(SIGPIPE, SIG_IGN);
	sched_getaffinity(0, sizeof(inherited_cpus), &inherited_cpus);
	make_scratch();
	basalt_run(&options, drive_await, &line, &error);
	fprintf(stderr, "%s\n", error.text);
	return EXIT_FAILURE;
}
