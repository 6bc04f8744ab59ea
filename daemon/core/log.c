#include "core/log.h"

#define LIBBSD_OPENBSD_VIS
#include <bsd/vis.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>

enum { WINDOW_SECONDS = 5, LINES_PER_WINDOW = 10, QUEUE_LINES = 128, LINE_BYTES = 1280 };

struct line {
	struct timespec time;
	enum log_level level;
	uint64_t suppressed;
	char text[LINE_BYTES];
};

static const struct {
	const char *name;
	int priority;
} levels[] = {
	[LOG_LEVEL_ERROR] = {"error", LOG_ERR},	     [LOG_LEVEL_WARNING] = {"warning", LOG_WARNING},
	[LOG_LEVEL_NOTICE] = {"notice", LOG_NOTICE}, [LOG_LEVEL_INFO] = {"info", LOG_INFO},
	[LOG_LEVEL_DEBUG] = {"debug", LOG_DEBUG},
};

static _Atomic enum log_level thresholds[LOG_SINK_COUNT] = {
	[LOG_SINK_SYSLOG] = LOG_LEVEL_NOTICE,
	[LOG_SINK_STDERR] = LOG_LEVEL_INFO,
};

/* The lock guards the queue and every site, and is never held across a write. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct line queue[QUEUE_LINES];
static size_t queued, written;
static bool stopping;
static bool to_journal;
static pthread_t writer;

void log_set_level(enum log_sink sink, enum log_level level)
{
	STORE_RELAXED(&thresholds[sink], level);
}

enum log_level log_get_level(enum log_sink sink)
{
	return LOAD_RELAXED(&thresholds[sink]);
}

static bool site_admits(struct log_site *site)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	if (now.tv_sec - site->window_start >= WINDOW_SECONDS) {
		site->window_start = now.tv_sec;
		site->written = 0;
	}
	return site->written < LINES_PER_WINDOW;
}

void log_write(struct log_site *site, enum log_level level, const char *format, ...)
{
	if (level > log_get_level(LOG_SINK_SYSLOG) && level > log_get_level(LOG_SINK_STDERR))
		return;

	pthread_mutex_lock(&lock);
	if (site_admits(site) && queued - written < QUEUE_LINES) {
		struct line *line = &queue[queued++ % QUEUE_LINES];
		va_list arguments;

		clock_gettime(CLOCK_REALTIME, &line->time);
		line->level = level;
		line->suppressed = site->suppressed;
		va_start(arguments, format);
		vsnprintf(line->text, sizeof(line->text), format, arguments);
		va_end(arguments);
		site->written++;
		site->suppressed = 0;
		pthread_cond_signal(&changed);
	} else {
		site->suppressed++;
	}
	pthread_mutex_unlock(&lock);
}

static void write_line(const struct line *line)
{
	char text[4 * LINE_BYTES];
	char note[64] = "";
	char stamp[32];
	struct tm time;

	strnvis(text, line->text, sizeof(text), VIS_NL | VIS_TAB | VIS_OCTAL);
	if (line->suppressed)
		snprintf(note, sizeof(note), " (%" PRIu64 " like this were suppressed)",
			 line->suppressed);
	/* The journal has syslog too, and adds the time itself. */
	if (to_journal) {
		dprintf(fileno(stderr), "<%d>%s%s\n", levels[line->level].priority, text, note);
		return;
	}
	if (line->level <= log_get_level(LOG_SINK_SYSLOG))
		syslog(LOG_DAEMON | levels[line->level].priority, "%s%s", text, note);
	if (line->level <= log_get_level(LOG_SINK_STDERR)) {
		strftime(stamp, sizeof(stamp), "%F %T", localtime_r(&line->time.tv_sec, &time));
		dprintf(fileno(stderr), "%s.%03ld %s: %s%s\n", stamp, line->time.tv_nsec / 1000000,
			levels[line->level].name, text, note);
	}
}

static void *write_lines(void *unused)
{
	pthread_mutex_lock(&lock);
	while (written < queued || !stopping) {
		if (written == queued) {
			pthread_cond_wait(&changed, &lock);
			continue;
		}
		pthread_mutex_unlock(&lock);
		write_line(&queue[written % QUEUE_LINES]);
		pthread_mutex_lock(&lock);
		written++;
	}
	pthread_mutex_unlock(&lock);
	return NULL;
}

/* As systemd.exec(5) prescribes, since the variable is inherited past any redirection. */
static bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char ours[48];

	if (!stream || fstat(fileno(stderr), &status))
		return false;
	snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	return strcmp(stream, ours) == 0;
}

int log_start(void)
{
	to_journal = stderr_is_journal();
	stopping = false; /* an earlier start may have failed */

	int rc = -pthread_create(&writer, NULL, write_lines, NULL);

	if (rc == 0)
		pthread_setname_np(writer, "log");
	return rc;
}

void log_keep_to(const cpu_set_t *cpus)
{
	pthread_setaffinity_np(writer, sizeof(*cpus), cpus);
}

void log_stop(void)
{
	struct timespec deadline;

	pthread_mutex_lock(&lock);
	stopping = true;
	pthread_cond_signal(&changed);
	pthread_mutex_unlock(&lock);

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec++;
	pthread_timedjoin_np(writer, NULL, &deadline);
}
