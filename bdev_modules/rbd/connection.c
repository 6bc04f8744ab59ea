#include "bdev_modules/rbd/connection.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bdev_modules/rbd/errand.h"
#include "core/env.h"

#define USUAL_CONFIG_FILE "/etc/ceph/ceph.conf"

/* Ceph would write to standard error, which may block, and would quote an unreadable key. */
static const struct api_string_pair defaults[] = {
	{"log_to_stderr", "false"},
	{"err_to_stderr", "false"},
	{"client_mount_timeout", "8"},
};

/* These outrank ceph.conf and the monitors' options too. */
static const struct api_string_pair musts[] = {
	/* A write that had timed out could still land, over a newer one. */
	{"rados_osd_op_timeout", "0"},
	/* A cache would serve stale data to one of two daemons, and lose writes with either. */
	{"rbd_cache", "false"},
	{"rbd_persistent_cache_mode", "disabled"},
};

static int set_options(rados_t rados, const struct api_string_pair *options, size_t count,
		       struct error *error)
{
	for (size_t i = 0; i < count; i++) {
		int rc = ceph.rados_conf_set(rados, options[i].key, options[i].value);

		if (rc == -ENOENT)
			return error_set(error, -EINVAL,
					 "Ceph has no option \"%.80s\"; check its spelling",
					 options[i].key);
		if (rc)
			return error_set(error, -EINVAL,
					 "Ceph refuses the value of its option \"%.80s\"; see "
					 "`ceph config help` for what it takes",
					 options[i].key);
	}
	return 0;
}

/* Ceph passes over a file that it cannot read, and fails later for another reason. */
static int check_file(const char *what, const char *path, struct error *error)
{
	struct stat status;

	if (path && (stat(path, &status) || access(path, R_OK)))
		return error_set(error, -errno,
				 "%s %.300s cannot be read (%m); put it there, for user %u to read",
				 what, path, geteuid());
	return path && !S_ISREG(status.st_mode)
		       ? error_set(error, -EINVAL, "%s %.300s is not a regular file", what, path)
		       : 0;
}

static int read_config_file(rados_t rados, const char *path, struct error *error)
{
	int rc = ceph.rados_conf_read_file(rados, path);

	if (rc == 0)
		return 0;
	if (path)
		return error_set(error, -EINVAL,
				 "Ceph cannot parse %.300s; `ceph-conf -c FILE -L` says why", path);
	return error_set(error, rc,
			 "Ceph cannot read its usual file, " USUAL_CONFIG_FILE " (%s); put it "
			 "there, or give the options mon_host and key",
			 strerror(-rc));
}

static int configure(const struct ceph_connection *connection, struct error *error)
{
	const struct api_bdev_rbd_register_cluster *params = &connection->access.params;
	const struct api_string_pair keyring = {"keyring", params->key_file};
	const struct api_string_map *options = &params->config_param;
	rados_t rados = connection->rados;
	int rc;

	if ((rc = check_file("config_file", params->config_file, error)) ||
	    (rc = check_file("key_file", params->key_file, error)) ||
	    (rc = check_file("keyfile", ceph_access_option(&connection->access, "keyfile"),
			     error)) ||
	    (rc = set_options(rados, defaults, ARRAY_SIZE(defaults), error)))
		return rc;
	if ((params->config_file || !options->count) &&
	    (rc = read_config_file(rados, params->config_file, error)))
		return rc;
	if ((rc = set_options(rados, options->items, options->count, error)) ||
	    (rc = set_options(rados, &keyring, params->key_file != NULL, error)))
		return rc;
	return set_options(rados, musts, ARRAY_SIZE(musts), error);
}

static int explain(const struct ceph_connection *connection, int rc, struct error *error)
{
	const char *user = ceph_user_of(&connection->access);
	char hosts[4096] = "";

	ceph.rados_conf_get(connection->rados, "mon_host", hosts, sizeof(hosts));
	if (rc == -ETIMEDOUT)
		return error_set(error, rc,
				 "no monitor answers at \"%.300s\"; check mon_host, the network, "
				 "and that the monitors have a quorum",
				 hosts);
	if (rc == -EACCES || rc == -EPERM || rc == -EOPNOTSUPP)
		return error_set(error, -EACCES,
				 "the monitors refuse client.%.80s, whose key is wrong or was not "
				 "found; check user_id, and the key against `ceph auth get`",
				 user);
	if (rc == -ENOENT && !*hosts)
		return error_set(error, rc, "no monitor is named; give the option mon_host");
	return error_set(error, rc,
			 "Ceph cannot use mon_host \"%.300s\", or the key of client.%.80s (%s); "
			 "check both, or give the option log_file to learn more",
			 hosts, user, strerror(-rc));
}

/* Ceph's threads inherit this one's cores. */
static int take_cores(const char *mask, struct error *error)
{
	cpu_set_t cores;

	if (!mask || (env_parse_cores(mask, &cores, error) == 0 &&
		      sched_setaffinity(0, sizeof(cores), &cores) == 0))
		return 0;
	return error_set(error, -EINVAL,
			 "core_mask \"%.80s\" names no core that this process may use", mask);
}

static int identify(struct ceph_connection *connection, struct error *error)
{
	struct uuid_text fsid = {""};
	char *address;

	if (ceph.rados_getaddrs(connection->rados, &address) == 0) {
		snprintf(connection->address, sizeof(connection->address), "%s", address);
		ceph.rados_buffer_free(address);
	}
	ceph.rados_cluster_fsid(connection->rados, fsid.text, sizeof(fsid.text));
	return uuid_from_text(fsid.text, &connection->fsid)
		       ? 0
		       : error_set(error, -EPROTO, "the cluster gives no fsid; see `ceph fsid`");
}

static int make_connection(void *subject, struct error *error)
{
	struct ceph_connection *connection = subject;
	char name[sizeof("client.") + 4096];
	int rc;

	if ((rc = ceph_library_load(error)) ||
	    (rc = take_cores(connection->access.params.core_mask, error)))
		return rc;
	snprintf(name, sizeof(name), "client.%s", ceph_user_of(&connection->access));
	if ((rc = ceph.rados_create2(&connection->rados, "ceph", name, 0)))
		return error_set(error, rc, "Ceph cannot start a client (%s); check user_id",
				 strerror(-rc));
	if ((rc = configure(connection, error)))
		return rc;
	if ((rc = ceph.rados_connect(connection->rados)))
		return explain(connection, rc, error);
	return identify(connection, error);
}

static int shut_down(void *subject, struct error *error)
{
	const struct ceph_connection *connection = subject;

	ceph.rados_shutdown(connection->rados);
	return 0;
}

static void free_connection(void *subject)
{
	struct ceph_connection *connection = subject;

	arena_free(&connection->access.arena);
	free(connection);
}

void ceph_connection_release(struct ceph_connection *connection)
{
	if (--connection->references > 0)
		return;
	if (connection->rados)
		ceph_errand_start((struct ceph_errand){shut_down, free_connection, connection});
	else
		free_connection(connection);
}

static void release(void *connection)
{
	ceph_connection_release(connection);
}

int ceph_explain_silence(struct error *error)
{
	return error_set(error, -ETIMEDOUT,
			 "no monitor has answered in %d s; check mon_host, the network, and that "
			 "the monitors have a quorum",
			 CEPH_PATIENCE_MS / 1000);
}

int ceph_connect_await(const struct ceph_access *access, uint64_t deadline,
		       struct ceph_connection **connection, struct error *error)
{
	struct ceph_connection *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return error_no_memory(error);
	if (ceph_access_copy(&fresh->access, &access->params, error)) {
		free_connection(fresh);
		return -ENOMEM;
	}
	fresh->references = 2;

	int rc = ceph_errand_await((struct ceph_errand){make_connection, release, fresh}, deadline,
				   error);
	if (rc == 0) {
		*connection = fresh;
		return 0;
	}
	ceph_connection_release(fresh);
	return rc == -ETIME ? ceph_explain_silence(error) : rc;
}
