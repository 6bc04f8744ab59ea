/* Key exchange takes milliseconds, which neither a reactor nor the control thread can spare. */
#include <openssl/crypto.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/worker.h"
#include "nvmf/strangers.h"
#include "nvmf/subsystem.h"

enum { MOST_AT_ONCE = 2, NICENESS = 10 };

static STAILQ_HEAD(, nvmf_source) turns = STAILQ_HEAD_INITIALIZER(turns);
static unsigned int running;

static struct nvmf_job *take_next(void)
{
	struct nvmf_source *source = STAILQ_FIRST(&turns);

	if (!source)
		return NULL;

	struct nvmf_job *job = STAILQ_FIRST(&source->jobs);
	STAILQ_REMOVE_HEAD(&turns, job_link);
	STAILQ_REMOVE_HEAD(&source->jobs, link);
	if (!STAILQ_EMPTY(&source->jobs))
		STAILQ_INSERT_TAIL(&turns, source, job_link);
	return job;
}

/* Where every core has a reactor, this gives way to it. */
static int work(void *argument)
{
	struct nvmf_job *job = argument;

	setpriority(PRIO_PROCESS, (id_t)gettid(), getpriority(PRIO_PROCESS, 0) + NICENESS);
	job->work(job);
	/* Left to the thread's end, this could meet the process's. */
	OPENSSL_thread_stop();
	return 0;
}

static void run_jobs(void *unused)
{
	running++;
	for (struct nvmf_job *job; (job = take_next());) {
		job->has_worked = !job->queue->leaving &&
				  worker_run_await(work, job, &(struct error){0}) == 0;
		job->done(job);
	}
	running--;
}

void nvmf_job_submit(struct nvmf_job *job)
{
	struct nvmf_source *source = job->queue->source;

	assert(on_control_thread());
	if (STAILQ_EMPTY(&source->jobs))
		STAILQ_INSERT_TAIL(&turns, source, job_link);
	STAILQ_INSERT_TAIL(&source->jobs, job, link);
	if (running == MOST_AT_ONCE || task_start_service(run_jobs, NULL) == 0 || running)
		return;
	take_next()->has_worked = false;
	job->done(job);
}

struct inquiry {
	struct message message;
	struct nvmf_queue *queue;
	const struct psk_name *name;
	struct nvme_secret *secret;
	sem_t answered;
};

static void answer(struct message *message)
{
	struct inquiry *inquiry = CONTAINER_OF(message, struct inquiry, message);
	struct nvmf_subsystem *subsystem = nvmf_subsystem_look_up(inquiry->name->subsystem_nqn);
	const struct nvmf_host *host =
		subsystem ? nvmf_host_look_up(subsystem, inquiry->name->host_nqn) : NULL;

	if (host && host->keys.psk) {
		*inquiry->secret = host->keys.psk->secret;
		inquiry->queue->tls_grant = host->tls_grant;
	}
	sem_post(&inquiry->answered);
}

bool nvmf_job_find_psk(struct nvmf_job *job, const struct psk_name *name,
		       struct nvme_secret *secret)
{
	struct inquiry inquiry = {{.run = answer}, job->queue, name, secret};

	secret->kind = NVME_SECRET_NONE;
	sem_init(&inquiry.answered, 0, 0);
	reactor_send(&control_reactor, &inquiry.message);
	while (sem_wait(&inquiry.answered))
		continue;
	sem_destroy(&inquiry.answered);
	return secret->kind == NVME_SECRET_TLS;
}
