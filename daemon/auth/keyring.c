#include "auth/keyring.h"

#include <stdlib.h>
#include <string.h>

#include "auth/hash.h"
#include "core/log.h"
#include "core/suggest.h"
#include "core/worker.h"
#include "state/setting.h"

enum { KEYS_MAX = 1 << 18, KEY_NAME_MAX = 511 };

static struct name_map key_map;
static TAILQ_HEAD(key_queue, key) key_list = TAILQ_HEAD_INITIALIZER(key_list);
static size_t key_count;
static uint64_t last_serial;

/* SPDK lets a name begin with that of its keyring, which is empty, and a colon. */
static const char *bare(const char *name)
{
	return name + (*name == ':');
}

static struct setting_key setting_of(const char *name)
{
	return setting_under(setting_key(SETTING_KEYRING, "file"), "key", "%s", bare(name));
}

static struct key *look_up(const char *name)
{
	struct name_entry *entry = name_map_find(&key_map, bare(name));

	return entry ? CONTAINER_OF(entry, struct key, entry) : NULL;
}

static struct key *create(const char *name, enum nvme_secret_kind kind)
{
	size_t size = strlen(bare(name)) + 1;
	struct key *key = calloc(1, sizeof(*key) + size);

	if (!key)
		return NULL;
	key->kind = kind;
	key->rank = UINT64_MAX;
	name_map_add(&key_map, &key->entry, memcpy(key->name, bare(name), size));
	TAILQ_INSERT_TAIL(&key_list, key, link);
	key_count++;
	return key;
}

static void free_if_unused(struct key *key)
{
	if (key->path || key->users)
		return;
	name_map_remove(&key_map, &key->entry);
	TAILQ_REMOVE(&key_list, key, link);
	key_count--;
	free(key);
}

static void unload(struct key *key)
{
	nvme_secret_wipe(&key->secret);
	free(key->path);
	key->path = NULL;
	key->serial = 0;
	free_if_unused(key);
}

static void describe(const struct key *key, struct api_sink *sink)
{
	api_emit_keyring_file_add_key(sink,
				      &(struct api_keyring_file_add_key){key->name, key->path});
}

static int check_name(const char *name, struct error *error)
{
	if (nvme_secret_is_in(name))
		return error_set(
			error, -EINVAL,
			"a key is given in place of its name; write it to a file, and name "
			"that with keyring_file_add_key");
	if (*bare(name) == ':')
		return error_set(error, -EINVAL, "a key's name cannot begin with two colons");
	if (!*bare(name) || strlen(name) > KEY_NAME_MAX)
		return error_set(error, -EINVAL, "a key's name must have 1 to %d bytes, not %zu",
				 KEY_NAME_MAX, strlen(bare(name)));
	return 0;
}

static int check_room(const char *name, struct error *error)
{
	const struct key *key = look_up(name);

	if (key && key->path)
		return error_set(
			error, -EEXIST,
			"key \"%s\" is in the keyring; remove it first, or choose another name",
			name);
	if (!key && key_count >= KEYS_MAX)
		return error_set(error, -ENOSPC,
				 "there are %d keys, which is the limit; remove one", KEYS_MAX);
	return 0;
}

static void take_rank(struct key *key)
{
	struct key *before;

	key->rank = setting_rank();
	TAILQ_REMOVE(&key_list, key, link);
	TAILQ_FOREACH_REVERSE(before, &key_list, key_queue, link)
		if (before->rank <= key->rank)
			break;
	if (before)
		TAILQ_INSERT_AFTER(&key_list, before, key, link);
	else
		TAILQ_INSERT_HEAD(&key_list, key, link);
}

static int load(const char *name, const char *path, const struct nvme_secret *secret,
		struct error *error)
{
	struct key *key = look_up(name);
	int rc = setting_check_wanted(error);

	if (rc || (rc = check_room(name, error)))
		return rc;
	if (key && key->kind != secret->kind)
		return error_set(error, -EINVAL, "%.300s holds %s, and \"%s\" is in use as %s",
				 path, nvme_secret_kind_to_text(secret->kind), name,
				 nvme_secret_kind_to_text(key->kind));
	if (!key && !(key = create(name, secret->kind)))
		return error_no_memory(error);
	if (!(key->path = strdup(path))) {
		free_if_unused(key);
		return error_no_memory(error);
	}
	key->secret = *secret;
	key->serial = ++last_serial;
	take_rank(key);
	describe(key, SETTING_KEEP(setting_of(name)));
	return 0;
}

struct reading {
	const char *path;
	struct error *error;
	struct nvme_secret secret;
};

static int read_secret(void *argument)
{
	struct reading *reading = argument;

	return nvme_secret_read(reading->path, &reading->secret, reading->error);
}

static void pass_secret(struct heirloom *heirloom, struct nvme_secret *secret)
{
	HEIRLOOM_PASS(heirloom, "kind", secret->kind);
	HEIRLOOM_PASS(heirloom, "hash", secret->hash);
	HEIRLOOM_PASS(heirloom, "length", secret->length);
	heirloom_array(heirloom, "secret", secret->bytes, sizeof(secret->bytes));
	heirloom_require(heirloom, "secret",
			 hash_of_length(secret->length) && secret->hash <= HASH_SHA512);
}

void keyring_bequeath(struct heritage *heritage)
{
	struct key *key;

	TAILQ_FOREACH(key, &key_list, link)
		if (key->path)
			pass_secret(heritage_add(heritage, "key", key->name), &key->secret);
}

int keyring_add_await(const char *name, const char *path, struct error *error)
{
	struct reading reading = {path, error};
	struct heirloom *heirloom = inherited("key", bare(name));
	int rc = check_name(name, error);

	if (rc || (rc = check_room(name, error)))
		return rc;
	if (*path != '/' && !nvme_secret_is_in(path))
		return error_set(error, -EPERM, "the key file's path is relative; give it from /");
	if (heirloom)
		pass_secret(heirloom, &reading.secret);
	if (heirloom || (rc = worker_run_await(read_secret, &reading, error)) == 0)
		rc = load(name, path, &reading.secret, error);
	nvme_secret_wipe(&reading.secret);
	return rc;
}

static int report_unknown(const char *name, struct error *error)
{
	struct suggestion suggestion = {.typed = name};
	const struct key *key;

	if (setting_is_missing(setting_of(name)))
		return error_set(error, -ENOKEY, "key \"%s\" is missing; state_get_status says why",
				 name);
	TAILQ_FOREACH(key, &key_list, link)
		if (key->path)
			suggestion_offer(&suggestion, key->name);
	return error_set(error, -ENOKEY, "key \"%s\" is not in the keyring%s", name,
			 suggestion.nearest ? suggestion_hint(&suggestion)
					    : "; keyring_file_add_key puts it there");
}

int keyring_remove(const char *name, struct error *error)
{
	struct key *key = look_up(name);
	int rc = check_name(name, error);

	if (rc)
		return rc;
	if (!key || !key->path)
		return setting_drop_if_missing(setting_of(name)) ? 0 : report_unknown(name, error);
	if (key->users)
		log_warning(
			"key \"%s\" is removed while in use; until it is added again, its users "
			"make no connection, and a configuration saved now will not load",
			key->name);
	setting_drop(setting_of(name));
	unload(key);
	return 0;
}

void keyring_report(struct arena *arena, struct api_key_list *report)
{
	const struct key *key;

	if (!ARENA_LIST(arena, report, key_count))
		return;
	TAILQ_FOREACH(key, &key_list, link)
		report->items[report->count++] = (struct api_key){
			.name = key->name,
			.module = "keyring_file",
			.removed = !key->path,
			.refcnt = key->users + (key->path != NULL),
			.path = key->path,
			.has_kind = true,
			.kind = key->kind == NVME_SECRET_TLS ? API_KEY_KIND_TLS
							     : API_KEY_KIND_DHCHAP,
		};
}

void keyring_describe(struct api_sink *sink)
{
	const struct key *key;

	TAILQ_FOREACH(key, &key_list, link)
		if (key->path)
			describe(key, sink);
	settings_describe_missing(SETTING_KEYRING, sink);
}

void keyring_clear(void)
{
	struct key *key, *next;

	TAILQ_FOREACH_SAFE(key, &key_list, link, next)
		unload(key);
}

/* A setting that is being restored may name a key that is absent, as it could before the stop. */
static int hold(const char *parameter, const char *name, enum nvme_secret_kind kind,
		struct key **held, struct error *error)
{
	if (!name || !*name)
		return 0;

	struct key *key = look_up(name);
	int rc = check_name(name, error);

	if (rc == 0 && (!key || !key->path) && !setting_is_returning())
		rc = report_unknown(name, error);
	else if (rc == 0 && key && key->kind != kind)
		rc = error_set(error, -EINVAL, "\"%s\" is %s; name %s", name,
			       nvme_secret_kind_to_text(key->kind), nvme_secret_kind_to_text(kind));
	if (rc)
		return error_prefix(error, rc, "%s: ", parameter);
	if (!key && !(key = create(name, kind)))
		return error_no_memory(error);
	key->users++;
	*held = key;
	return 0;
}

int keys_hold(struct key_names names, struct keys *keys, struct error *error)
{
	int rc;

	*keys = (struct keys){0};
	if ((rc = hold("psk", names.psk, NVME_SECRET_TLS, &keys->psk, error)) == 0 &&
	    (rc = hold("dhchap_key", names.host, NVME_SECRET_CHAP, &keys->host, error)) == 0)
		rc = hold("dhchap_ctrlr_key", names.controller, NVME_SECRET_CHAP, &keys->controller,
			  error);
	if (rc == 0 && keys->controller && !keys->host)
		rc = error_set(
			error, -EINVAL,
			"dhchap_ctrlr_key needs dhchap_key, since the host proves itself first");
	if (rc)
		keys_release(keys);
	return rc;
}

static void release(struct key *key)
{
	if (key && --key->users == 0)
		free_if_unused(key);
}

void keys_release(struct keys *keys)
{
	release(keys->psk);
	release(keys->host);
	release(keys->controller);
	*keys = (struct keys){0};
}

static const char *name_of(const struct key *key)
{
	return key ? key->name : NULL;
}

struct key_names keys_names(const struct keys *keys)
{
	return (struct key_names){name_of(keys->psk), name_of(keys->host),
				  name_of(keys->controller)};
}
