/*
 * Keys by name, on the control thread. A user holds the name, so a key can be removed and added
 * again under it; in between its secret is NVME_SECRET_NONE, and admits no one.
 */
#pragma once

#include "api/api.h"
#include "auth/secret.h"
#include "core/arena.h"
#include "core/heritage.h"
#include "core/name_map.h"

struct key {
	struct nvme_secret secret;
	enum nvme_secret_kind kind; /* outlasts the secret */
	char *path;		    /* NULL without a secret */
	uint64_t serial;	    /* new for each secret, and 0 without one */
	unsigned int users;
	uint64_t rank; /* keys that are restored side by side are listed in their first order */
	struct name_entry entry;
	TAILQ_ENTRY(key) link;
	char name[];
};

/* What a host uses to reach a subsystem. Any may be NULL. */
struct keys {
	struct key *psk;
	struct key *host;
	struct key *controller;
};

/* The same by name, where an empty one is as good as none. */
struct key_names {
	const char *psk;
	const char *host;
	const char *controller;
};

int keyring_add_await(const char *name, const char *path, struct error *error);
int keyring_remove(const char *name, struct error *error);
void keyring_report(struct arena *arena, struct api_key_list *report);
void keyring_describe(struct api_sink *sink);
/* The secrets as they were read, since their files may have changed. */
void keyring_bequeath(struct heritage *heritage);
void keyring_clear(void);

/* Holds all or none. -ENOKEY means that one is not in the keyring. */
int keys_hold(struct key_names names, struct keys *keys, struct error *error);
void keys_release(struct keys *keys);
struct key_names keys_names(const struct keys *keys);

/* One more hold on a key that is held, or NULL. */
static inline struct key *key_share(struct key *key)
{
	if (key)
		key->users++;
	return key;
}

static inline const struct nvme_secret *key_secret(const struct key *key)
{
	return key ? &key->secret : NULL;
}

static inline uint64_t key_serial(const struct key *key)
{
	return key ? key->serial : 0;
}

static inline bool key_is_absent(const struct key *key)
{
	return key && !key->path;
}
