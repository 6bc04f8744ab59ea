/* The target's options, and the checks that its objects share. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "core/utf8.h"
#include "transports/iscsi/objects.h"

/* SPDK's, since its clients build a target's name from it. */
static char node_base[ISCSI_NAME_MAX + 1] = "iqn.2016-06.io.spdk";
static bool has_changed;

struct api_iscsi_options iscsi_options = {
	.node_base = node_base,
	.nop_timeout = 60,
	.nop_in_interval = 30,
	.max_sessions = 4096,
	.first_burst_length = 64 * KIB,
	.immediate_data = true,
	.max_queue_depth = 1024,
	.max_connections_per_session = 1,
};

#define FOR_EACH_OPTION(DO)    \
	DO(nop_timeout)        \
	DO(nop_in_interval)    \
	DO(disable_chap)       \
	DO(require_chap)       \
	DO(mutual_chap)        \
	DO(chap_group)         \
	DO(max_sessions)       \
	DO(default_time2wait)  \
	DO(first_burst_length) \
	DO(immediate_data)

void iscsi_options_describe(struct api_sink *sink)
{
	struct api_iscsi_set_options params = {.node_base = node_base};

#define SHOW(option) params.has_##option = true, params.option = iscsi_options.option;
	FOR_EACH_OPTION(SHOW)
	if (has_changed)
		api_emit_iscsi_set_options(sink, &params);
}

int iscsi_options_set(const struct api_iscsi_set_options *changes, struct error *error)
{
	struct api_iscsi_options options = iscsi_options;

#define TAKE(option) options.option = changes->has_##option ? changes->option : options.option;
	FOR_EACH_OPTION(TAKE)

	int rc = iscsi_auth_check(ISCSI_AUTH_OF(&options), error);
	if (rc ||
	    (changes->node_base && (rc = iscsi_name_check("node_base", changes->node_base, error))))
		return rc;
	if (changes->node_base && !iscsi_name_is_whole(changes->node_base))
		return error_set(error, -EINVAL,
				 "node_base \"%s\" must start with iqn., eui. or naa.",
				 changes->node_base);
	if (changes->node_base)
		snprintf(node_base, sizeof(node_base), "%s", changes->node_base);
	iscsi_options = options;
	has_changed = true;
	iscsi_options_describe(SETTING_KEEP(setting_key(SETTING_OPTION, "iscsi")));
	return 0;
}

int iscsi_set_discovery_auth(struct api_iscsi_auth auth, struct error *error)
{
#define GIVE(option) .has_##option = true, .option = auth.option
	return iscsi_options_set(
		&(struct api_iscsi_set_options){GIVE(disable_chap), GIVE(require_chap),
						GIVE(mutual_chap), GIVE(chap_group)},
		error);
}

struct api_iscsi_options iscsi_options_report(void)
{
	return iscsi_options;
}

int iscsi_auth_check(struct api_iscsi_auth auth, struct error *error)
{
	if (auth.disable_chap && auth.require_chap)
		return error_set(error, -EINVAL, "give disable_chap or require_chap, not both");
	if (auth.mutual_chap && !auth.require_chap)
		return error_set(error, -EINVAL, "mutual_chap needs require_chap too");
	return 0;
}

/* The text may be a secret, so it is not quoted. */
int iscsi_text_check(const char *what, const char *text, struct error *error)
{
	if (strlen(text) > ISCSI_TEXT_MAX)
		return error_set(error, -EINVAL, "%s has %zu bytes, and the limit is %d", what,
				 strlen(text), ISCSI_TEXT_MAX);
	for (const char *at = text; *at; at++)
		if (iscntrl((unsigned char)*at))
			return error_set(error, -EINVAL,
					 "%s has a line break or another control character", what);
	return utf8_is_valid(text) ? 0 : error_set(error, -EINVAL, "%s is not UTF-8", what);
}

int iscsi_name_check(const char *what, const char *name, struct error *error)
{
	if (!*name || strlen(name) > ISCSI_NAME_MAX)
		return error_set(error, -EINVAL, "%s \"%.80s\" has %zu bytes; give 1 to %d", what,
				 name, strlen(name), ISCSI_NAME_MAX);
	if (strpbrk(name, " ,"))
		return error_set(error, -EINVAL,
				 "%s \"%s\" has a space or a comma, as no iSCSI name may", what,
				 name);
	return iscsi_text_check(what, name, error);
}

bool iscsi_name_is_whole(const char *name)
{
	return strncasecmp(name, "iqn.", 4) == 0 || strncasecmp(name, "eui.", 4) == 0 ||
	       strncasecmp(name, "naa.", 4) == 0;
}

struct iscsi_name iscsi_name_fold(const char *name)
{
	struct iscsi_name folded = {0};

	for (size_t i = 0; i < ISCSI_NAME_MAX && name[i]; i++)
		folded.text[i] = (char)tolower((unsigned char)name[i]);
	return folded;
}

struct setting_key iscsi_tag_setting(const char *kind, int32_t tag)
{
	char name[16];

	snprintf(name, sizeof(name), "%d", tag);
	return setting_key(kind, name);
}
