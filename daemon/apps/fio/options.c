#include "apps/fio/options.h"

#include <optgroup.h>
#include <verify.h>

#include "core/memory.h"

/* fio 3.33 asserts that only a job whose rw has trims sends one, whatever the engine. */
enum { TRIM_BACKLOG_ASSERTS = FIO_IOOPS_VERSION <= 31 };

struct fio_option engine_option_table[] = {
	{
		.name = "spdk_json_conf",
		.alias = "spdk_conf",
		.lname = "Basalt configuration",
		.type = FIO_OPT_STR_STORE,
		.off1 = offsetof(struct engine_options, config_path),
		.help = "The bdevs, in a file as rpc.py save_config or gen_nvme prints it",
		.category = FIO_OPT_C_ENGINE,
		.group = FIO_OPT_G_INVALID,
	},
	{
		.name = "hostnqn",
		.lname = "Host NQN",
		.type = FIO_OPT_STR_STORE,
		.off1 = offsetof(struct engine_options, hostnqn),
		.help = "The NQN to connect as, for a filename that names a controller",
		.category = FIO_OPT_C_ENGINE,
		.group = FIO_OPT_G_INVALID,
	},
	{
		.name = "digest_enable",
		.lname = "TCP digests",
		.type = FIO_OPT_STR,
		.off1 = offsetof(struct engine_options, digests),
		.help = "NVMe/TCP's digests, for a filename that names a controller",
		.def = "NONE",
		.posval = {{.ival = "NONE"},
			   {.ival = "HEADER", .oval = HEADER_DIGEST},
			   {.ival = "DATA", .oval = DATA_DIGEST},
			   {.ival = "BOTH", .oval = HEADER_DIGEST | DATA_DIGEST}},
		.category = FIO_OPT_C_ENGINE,
		.group = FIO_OPT_G_INVALID,
	},
	{
		.name = "ctrlr_loss_timeout_sec",
		.lname = "Controller loss timeout",
		.type = FIO_OPT_INT,
		.off1 = offsetof(struct engine_options, loss_timeout_sec),
		.help = "Seconds for which a controller may stay down; 0 for no limit",
		.def = "5",
		.minval = -1,
		.maxval = INT32_MAX,
		.category = FIO_OPT_C_ENGINE,
		.group = FIO_OPT_G_INVALID,
	},
	{
		.name = "stall_timeout",
		.lname = "Stall timeout",
		.type = FIO_OPT_STR_VAL_TIME,
		.off1 = offsetof(struct engine_options, stall_timeout_us),
		.help = "Abort a job's I/O when none has ended for this long; 0 for never",
		.def = "30",
		.is_seconds = 1,
		.is_time = 1,
		.category = FIO_OPT_C_ENGINE,
		.group = FIO_OPT_G_INVALID,
	},
	{
		.name = "spdk_mem",
		.alias = "mem_size_mb",
		.lname = "Memory size",
		.type = FIO_OPT_INT,
		.off1 = offsetof(struct engine_options, ignored),
		.help = "Accepted for SPDK's job files; memory grows on demand",
		.category = FIO_OPT_C_ENGINE,
		.group = FIO_OPT_G_INVALID,
	},
	{0},
};

static bool has_buffers(const struct thread_data *td)
{
	return td_read(td) || td_write(td);
}

/* With some of these fio would crash, or do nothing and call that success. */
int options_check(struct thread_data *td, struct error *error)
{
	struct thread_options *o = &td->o;
	const char *refusal = NULL;

	if (!o->use_thread)
		refusal = "jobs share the devices, so they must be threads; add thread=1";
	else if (o->io_submit_mode == IO_MODE_OFFLOAD)
		refusal = "a job submits its own I/O; leave out io_submit_mode=offload";
	else if (fio_option_is_set(o, mem_type))
		refusal = "the engine supplies memory that devices can reach; leave out iomem";
	else if (o->pre_read)
		refusal = "a bdev has no page cache to fill; leave out pre_read";
	else if (o->zone_mode == ZONE_MODE_ZBD)
		refusal = "a bdev has no zones; leave out zonemode=zbd";
	else if (o->experimental_verify && o->verify != VERIFY_NONE && !has_buffers(td))
		refusal = "fio gives a job that only trims no buffers to read into; leave out "
			  "experimental_verify";
	else if (TRIM_BACKLOG_ASSERTS && o->trim_percentage && o->trim_backlog && !td_trim(td))
		refusal = "trim_backlog crashes this release of fio unless rw has trims; use "
			  "rw=trimwrite";
	return refusal ? error_set(error, -EINVAL, "%s", refusal) : 0;
}

/* Beforehand, since fio overlooks a failure of allocate_memory(), and uses what it has not got. */
int options_check_memory(struct thread_data *td, struct error *error)
{
	size_t available = memory_available();

	if (!has_buffers(td) || td_max_bs(td) <= available / td->o.iodepth)
		return 0;
	return error_set(
		error, -ENOMEM,
		"%u buffers of %llu bytes exceed the %zu MiB available; lower iodepth or bs",
		td->o.iodepth, td_max_bs(td), available / MIB);
}

static int check_sizes(const struct thread_options *o, enum fio_ddir direction,
		       const struct disk *disk, struct error *error)
{
	int rc;

	if ((rc = disk_check_multiple(disk, "bs", o->min_bs[direction], error)) ||
	    (rc = disk_check_multiple(disk, "bs", o->max_bs[direction], error)) ||
	    (rc = disk_check_multiple(disk, "blockalign", o->ba[direction], error)))
		return rc;
	for (unsigned int i = 0; rc == 0 && i < o->bssplit_nr[direction]; i++)
		rc = disk_check_multiple(disk, "a size in bssplit", o->bssplit[direction][i].bs,
					 error);
	return rc;
}

/* What would fail sooner or later fails now, before anything is written. */
static int check_fit(struct thread_data *td, const struct disk *disk, struct error *error)
{
	const bool used[DDIR_RWDIR_CNT] = {
		[DDIR_READ] = td_read(td), [DDIR_WRITE] = td_write(td), [DDIR_TRIM] = td_trim(td)};
	int rc = 0;

	/* A log brings its own operations and sizes. */
	if (td->o.read_iolog_file)
		return 0;
	if (disk->read_only && (td_trim(td) || (td_write(td) && !td->o.verify_only)))
		return error_set(error, -EROFS,
				 "the bdev is read-only; choose an rw that only reads");
	if (!disk->can_trim && (td_trim(td) || td->o.trim_percentage))
		return error_set(error, -EOPNOTSUPP,
				 "the bdev ignores trims, so their speed would mean nothing");
	for (enum fio_ddir direction = 0; rc == 0 && direction < DDIR_RWDIR_CNT; direction++)
		if (used[direction])
			rc = check_sizes(&td->o, direction, disk, error);
	return rc;
}

int options_check_disk(struct thread_data *td, const struct disk *disk, struct error *error)
{
	int rc = check_fit(td, disk, error);

	/* fio lays its buffers end to end, each of the largest size, from that offset in a page. */
	if (rc || (rc = disk_check_multiple(disk, "iomem_align", td->o.mem_align, error)))
		return rc;
	return disk_check_multiple(disk, "the largest bs", td_max_bs(td), error);
}
