/* Key exchange takes milliseconds, which neither a reactor nor the control thread can spare. */
#include <openssl/crypto.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/env.h"
#include "core/worker.h"
#include "nvmf/strangers.h"
#include "nvmf/subsystem.h"

enum { MOST_AT_ONCE = 16, NICENESS = 10 };

static TAILQ_HEAD(, nvmf_source) turns = TAILQ_HEAD_INITIALIZER(turns);
static int running;

static void take_out(struct nvmf_job *job)
{
	struct nvmf_source *source = job->queue->source;

	job->queue->job = NULL;
	TAILQ_REMOVE(&source->jobs, job, link);
	if (TAILQ_EMPTY(&source->jobs))
		TAILQ_REMOVE(&turns, source, job_link);
}

static struct nvmf_job *take_next(void)
{
	struct nvmf_source *source = TAILQ_FIRST(&turns);

	if (!source)
		return NULL;

	struct nvmf_job *job = TAILQ_FIRST(&source->jobs);
	TAILQ_REMOVE(&turns, source, job_link);
	TAILQ_INSERT_TAIL(&turns, source, job_link);
	take_out(job);
	return job;
}

void nvmf_job_cancel(struct nvmf_queue *queue)
{
	struct nvmf_job *job = queue->job;

	if (!job)
		return;
	take_out(job);
	job->has_worked = false;
	job->done(job);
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
		job->has_worked = worker_run_await(work, job, &(struct error){0}) == 0;
		job->done(job);
	}
	running--;
}

void nvmf_job_submit(struct nvmf_job *job)
{
	struct nvmf_source *source = job->queue->source;
	int most = MIN(MAX(CPU_COUNT(env_spare_cpus()), 2), MOST_AT_ONCE);

	assert(on_control_thread() && !job->queue->job);
	if (TAILQ_EMPTY(&source->jobs))
		TAILQ_INSERT_TAIL(&turns, source, job_link);
	TAILQ_INSERT_TAIL(&source->jobs, job, link);
	job->queue->job = job;
	if (job->queue->leaving ||
	    (running < most && task_start_service(run_jobs, NULL) && !running))
		nvmf_job_cancel(job->queue);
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
		inquiry->queue->tls_host = host->serial;
		inquiry->queue->tls_key = key_serial(host->keys.psk);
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
