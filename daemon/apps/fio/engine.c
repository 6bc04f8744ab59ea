/* fio's side of the engine: its callbacks, and its way of reporting errors. */
#include "apps/fio/options.h"

#include "apps/fio/instance.h"
#include "apps/fio/job.h"
#include "core/region.h"

/* Owned by the job's thread. */
struct engine {
	struct job *job;
	size_t memory_bytes;
	bool may_gather;
	unsigned int staged_count;
	struct request *staged[];
};

static struct ioengine_ops ops;
/* For each job. Not in its engine, since a signal handler may set it while that is freed. */
static atomic_bool told_to_end[REAL_MAX_JOBS];

void get_ioengine(struct ioengine_ops **found);

/* Returns what fio's callbacks do on failure. */
static int report(struct thread_data *td, const struct fio_file *file, int rc,
		  const struct error *error)
{
	log_err("basalt: %s: %s\n", file ? file->file_name : td->o.name, error->text);
	td_verror(td, -rc, "basalt");
	return 1;
}

/* Starting */

static void make_plan(struct instance_plan *plan)
{
	unsigned int since_stonewall = 0;
	bool any_delayed = false;
	cpu_set_t allowed;

	sched_getaffinity(getpid(), sizeof(allowed), &allowed);
	for (unsigned int i = 0; i < thread_number; i++) {
		struct thread_data *td = tnumber_to_td(i);

		any_delayed |= td->o.start_delay > 0;
		if (td->o.stonewall)
			since_stonewall = 0;
		if (td->io_ops != &ops || !td->o.use_thread)
			continue;
		plan->jobs++;
		since_stonewall++;
		plan->jobs_at_once = MAX(plan->jobs_at_once, since_stonewall);
		if (!plan->config_path) {
			plan->config_path = options_of(td)->config_path;
			plan->loss_timeout_sec = options_of(td)->loss_timeout_sec;
		}
		CPU_OR(&plan->cores, &plan->cores,
		       fio_option_is_set(&td->o, cpumask) ? &td->o.cpumask : &allowed);
	}
	/* A job whose start is delayed may run beside those beyond a stonewall. */
	if (any_delayed)
		plan->jobs_at_once = plan->jobs;
	CPU_AND(&plan->cores, &plan->cores, &allowed);
	if (CPU_COUNT(&plan->cores) == 0)
		plan->cores = allowed;
}

static int start(struct thread_data *td, struct error *error)
{
	const char *config_path = options_of(td)->config_path;
	int rc = options_check(td, error);

	if (rc == 0)
		rc = instance_start(make_plan, error);
	if (rc == 0 && config_path && strcmp(config_path, instance_config_path()) != 0)
		return error_set(
			error, -EINVAL,
			"all jobs share one spdk_json_conf, and another has %s; merge the files",
			instance_config_path());
	return rc;
}

/* Files */

/* fio cuts a filename at each colon, and most NQNs and PCI addresses have one. */
static bool seems_cut(const struct thread_data *td)
{
	for (unsigned int i = 1; i < td->o.nr_files; i++)
		if (strcasestr(td->files[i - 1]->file_name, "trtype") &&
		    !controller_is_named_by(td->files[i]->file_name))
			return true;
	return false;
}

static int find_disk(const struct thread_data *td, const char *filename, struct disk **disk,
		     struct error *error)
{
	const struct engine_options *options = options_of(td);
	const struct engine *engine = td->io_ops_data;
	const struct controller_options choices = {
		.hostnqn = options->hostnqn,
		.header_digest = options->digests & HEADER_DIGEST,
		.data_digest = options->digests & DATA_DIGEST,
		.loss_timeout_sec = options->loss_timeout_sec,
	};

	/* I/O in flight can tie the reactor to this thread, and the control thread may need it. */
	if (engine)
		job_wait(engine->job, td->o.iodepth);

	int rc = disk_open(filename, &choices, disk, error);
	if (rc && seems_cut(td)) {
		const struct error cause = *error;

		error_set(error, rc,
			  "%s (fio ends a filename at a colon; write \\: for one in a value, and = "
			  "after a key)",
			  cause.text);
	}
	return rc;
}

/* Not only for setup(), since a replayed log adds files later. */
static int open_file(struct thread_data *td, struct fio_file *file)
{
	struct disk *disk;
	struct error error;
	int rc;

	if (FILE_ENG_DATA(file))
		return 0;
	if ((rc = find_disk(td, file->file_name, &disk, &error)) ||
	    (rc = options_check_disk(td, disk, &error)))
		return report(td, file, rc, &error);
	FILE_SET_ENG_DATA(file, disk);
	file->filetype = FIO_TYPE_BLOCK;
	file->real_file_size = disk->bytes;
	fio_file_set_size_known(file);
	return 0;
}

/* Otherwise fio would unlink a real file that has the bdev's name. */
static int unlink_nothing(struct thread_data *td, struct fio_file *file)
{
	return 0;
}

/* Before init() on fio's main thread, or with create_serialize=0 after it on the job's. */
static int setup(struct thread_data *td)
{
	struct error error;
	struct fio_file *file;
	unsigned int i;
	int rc = start(td, &error);

	if (rc)
		return report(td, NULL, rc, &error);
	/* fio would do this one through a descriptor, and there is none. */
	td->o.end_fsync |= td->o.fsync_on_close;
	td->o.fsync_on_close = 0;
	for_each_file(td, file, i)
	{
		if (open_file(td, file))
			return 1;
	}
	return 0;
}

/* Jobs */

static int init(struct thread_data *td)
{
	struct error error;
	int rc = start(td, &error);

	if (rc || (rc = options_check_memory(td, &error)))
		return report(td, NULL, rc, &error);

	struct engine *engine =
		calloc(1, sizeof(*engine) + td->o.iodepth * sizeof(struct request *));
	if (!engine)
		return report(td, NULL, error_no_memory(&error), &error);

	const struct job_options options = {
		.depth = td->o.iodepth,
		.usual_bytes = td_max_bs(td),
		.stall_timeout_ms = howmany(options_of(td)->stall_timeout_us, 1000),
		.told_to_end = &told_to_end[td->thread_number - 1],
	};
	if ((rc = job_open(&options, &engine->job, &error))) {
		free(engine);
		return report(td, NULL, rc, &error);
	}
	/* In a replay fio may sleep with I/O queued. */
	engine->may_gather = !fio_option_is_set(&td->o, iodepth_batch) && !td->o.read_iolog_file;
	td->io_ops_data = engine;
	return 0;
}

/* For a signal or exitall, but not for the end of the job's own time. */
static void terminate(struct thread_data *td)
{
	told_to_end[td->thread_number - 1] = true;
}

/* Follows init() even if that failed. */
static void cleanup(struct thread_data *td)
{
	struct engine *engine = td->io_ops_data;

	if (engine)
		job_close(engine->job);
	free(engine);
	if (td->o.use_thread)
		instance_job_ended();
}

static int allocate_memory(struct thread_data *td, size_t bytes)
{
	struct engine *engine = td->io_ops_data;

	engine->memory_bytes = bytes;
	td->orig_buffer = region_map(bytes);
	return !td->orig_buffer;
}

/* fio has noted a failure to allocate by now, yet would go on. */
static int stop_if_failed(struct thread_data *td)
{
	return td->error;
}

static void free_memory(struct thread_data *td)
{
	struct engine *engine = td->io_ops_data;

	if (!td->orig_buffer)
		return;
	/* After an error fio does not always wait for its I/O. */
	job_wait(engine->job, td->o.iodepth);
	region_unmap(td->orig_buffer, engine->memory_bytes);
}

static int attach_request(struct thread_data *td, struct io_u *io_u)
{
	const struct engine *engine = td->io_ops_data;
	struct request *request = job_request(engine->job, io_u->index);

	request->context = io_u;
	io_u->engine_data = request;
	return 0;
}

/* I/O */

static int translate(const struct thread_data *td, const struct io_u *io_u, struct request *request,
		     struct error *error)
{
	struct disk *disk = request->disk = FILE_ENG_DATA(io_u->file);
	int rc;

	request->fua = io_u->ddir == DDIR_WRITE && td->o.sync_io;
	if (ddir_sync(io_u->ddir)) {
		request->op = BDEV_FLUSH;
		request->offset = request->bytes = 0;
		return 0;
	}
	if (UNLIKELY(!ddir_rw(io_u->ddir)))
		return error_set(error, -EINVAL, "fio's operation %d is unknown", io_u->ddir);
	request->op = io_u->ddir == DDIR_READ	 ? BDEV_READ
		      : io_u->ddir == DDIR_WRITE ? BDEV_WRITE
						 : BDEV_UNMAP;
	request->data = io_u->xfer_buf;
	request->offset = io_u->offset;
	request->bytes = io_u->xfer_buflen;
	if ((rc = disk_check_multiple(disk, "an I/O's offset", request->offset, error)) ||
	    (rc = disk_check_multiple(disk, "an I/O's length", request->bytes, error)))
		return rc;
	if (UNLIKELY(request->offset > disk->bytes ||
		     request->bytes > disk->bytes - request->offset))
		return error_set(error, -EINVAL,
				 "%" PRIu64 " bytes at %" PRIu64 " pass the end, at %" PRIu64,
				 request->bytes, request->offset, disk->bytes);
	return 0;
}

static void submit_staged(struct thread_data *td, struct engine *engine)
{
	if (engine->staged_count == 0)
		return;
	if (fio_fill_issue_time(td)) {
		fio_gettime(&td->last_issue, NULL);
		for (unsigned int i = 0; i < engine->staged_count; i++) {
			struct io_u *io_u = engine->staged[i]->context;

			io_u->issue_time = td->last_issue;
			io_u_queued(td, io_u);
		}
	}
	io_u_mark_submit(td, engine->staged_count);
	job_submit(engine->job, engine->staged, engine->staged_count);
	engine->staged_count = 0;
}

static enum fio_q_status queue(struct thread_data *td, struct io_u *io_u)
{
	struct engine *engine = td->io_ops_data;
	struct error error;
	int rc = translate(td, io_u, io_u->engine_data, &error);

	if (UNLIKELY(rc)) {
		io_u->error = (unsigned int)-rc;
		report(td, io_u->file, rc, &error);
		return FIO_Q_COMPLETED;
	}
	/*
	 * fio queues a trim and a write of one block together, and expects that order. Its own
	 * serialize_overlap requeues the write, which spoils its backlog of trims.
	 */
	if (UNLIKELY(td_trimwrite(td) || td->o.trim_backlog)) {
		submit_staged(td, engine);
		job_wait_for_overlaps(engine->job, io_u->engine_data);
	}
	engine->staged[engine->staged_count++] = io_u->engine_data;
	return FIO_Q_QUEUED;
}

/*
 * With a full queue fio takes one completion and queues one I/O in turn. While completions are
 * ready it will be back at once, so those I/Os can share a doorbell or a send.
 */
static int commit(struct thread_data *td)
{
	struct engine *engine = td->io_ops_data;
	bool more_follow = td->cur_depth == td->o.iodepth && job_ready(engine->job);

	if (!engine->may_gather || !more_follow || engine->staged_count >= td->o.iodepth / 2)
		submit_staged(td, engine);
	return 0;
}

/* fio gives a timeout only when `least` is 0. */
static int get_events(struct thread_data *td, unsigned int least, unsigned int most,
		      const struct timespec *timeout)
{
	struct engine *engine = td->io_ops_data;

	if (job_ready(engine->job) < MAX(least, 1))
		submit_staged(td, engine);
	if (job_ready(engine->job) < MAX(least, 1))
		job_wait(engine->job, least);
	return (int)MIN(job_ready(engine->job), most);
}

/* fio asks for each event once, and in order. */
static struct io_u *next_event(struct thread_data *td, int index)
{
	const struct engine *engine = td->io_ops_data;
	const struct request *request = job_take(engine->job);
	struct io_u *io_u = request->context;
	struct error error;
	int rc = request_result(request, &error);

	io_u->error = (unsigned int)-rc;
	/* fio overlooks the failure of a queued sync. */
	if (UNLIKELY(rc) && request->op == BDEV_FLUSH)
		report(td, io_u->file, error_prefix(&error, rc, "cannot flush: "), &error);
	return io_u;
}

static char *describe_error(struct io_u *io_u)
{
	struct error error = {""};

	request_result(io_u->engine_data, &error);
	return strdup(error.text);
}

static struct ioengine_ops ops = {
	.name = "basalt",
	.version = FIO_IOOPS_VERSION,
	.flags = FIO_RAWIO | FIO_DISKLESSIO | FIO_NOEXTEND | FIO_NODISKUTIL |
		 FIO_ASYNCIO_SETS_ISSUE_TIME,
	.options = engine_option_table,
	.option_struct_size = sizeof(struct engine_options),
	.setup = setup,
	.init = init,
	.post_init = stop_if_failed,
	.terminate = terminate,
	.cleanup = cleanup,
	.open_file = open_file,
	.unlink_file = unlink_nothing,
	.iomem_alloc = allocate_memory,
	.iomem_free = free_memory,
	.io_u_init = attach_request,
	.queue = queue,
	.commit = commit,
	.getevents = get_events,
	.event = next_event,
	.errdetails = describe_error,
};

/* fio's structs change between releases, more often than FIO_IOOPS_VERSION does. */
void get_ioengine(struct ioengine_ops **found)
{
	size_t length = strlen(FIO_RELEASE);

	if (strncmp(fio_version_string, FIO_RELEASE, length) == 0 &&
	    strchr("-", fio_version_string[length]))
		*found = &ops;
	else
		log_err("basalt: the engine was built for %s, and this is %s; build it again\n",
			FIO_RELEASE, fio_version_string);
}
