/* Where the target listens. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/log.h"
#include "transports/iscsi/login.h"
#include "transports/iscsi/objects.h"
#include "transports/iscsi/sessions.h"

struct iscsi_portal_group_list iscsi_portal_groups = TAILQ_HEAD_INITIALIZER(iscsi_portal_groups);
static struct iscsi_portal_group *by_tag[UINT16_MAX + 1];
static size_t group_count;

struct portal_name {
	char text[96];
};

static struct portal_name name_of(const struct iscsi_portal *portal)
{
	struct portal_name name;

	snprintf(name.text, sizeof(name.text), "%s:%s", portal->host, portal->port);
	return name;
}

struct iscsi_portal_group *iscsi_portal_group_look_up(uint16_t tag)
{
	return by_tag[tag];
}

static struct setting_key setting_of(uint16_t tag)
{
	return iscsi_tag_setting(SETTING_ISCSI_PORTAL_GROUP, tag);
}

static int report_absent(uint16_t tag, struct error *error)
{
	return error_set(error, -ENOENT, "there is no portal group %u; %s", tag,
			 setting_is_missing(setting_of(tag))
				 ? "it is missing, and state_get_status says why"
				 : "iscsi_get_portal_groups lists them");
}

static struct api_iscsi_create_portal_group call_for(const struct iscsi_portal_group *group,
						     struct api_iscsi_portal *room)
{
	for (size_t i = 0; i < group->count; i++)
		room[i] = (struct api_iscsi_portal){group->portals[i].host, group->portals[i].port};
	return (struct api_iscsi_create_portal_group){
		.tag = group->tag,
		.portals = {room, group->count},
		.private = group->is_private,
		.wait = !group->has_started,
		.has_discovery_auth = group->has_auth,
		.discovery_auth = group->discovery_auth,
	};
}

/* In one call, so that it never listens without its authentication. */
static void describe(const struct iscsi_portal_group *group, struct api_sink *sink)
{
	struct api_iscsi_portal room[ISCSI_PORTALS_MAX];
	const struct api_iscsi_create_portal_group call = call_for(group, room);

	api_emit_iscsi_create_portal_group(sink, &call);
}

static void keep(const struct iscsi_portal_group *group)
{
	describe(group, SETTING_KEEP(setting_of(group->tag)));
}

void iscsi_portal_groups_describe(struct api_sink *sink)
{
	const struct iscsi_portal_group *group;

	TAILQ_FOREACH(group, &iscsi_portal_groups, link)
		describe(group, sink);
}

void iscsi_portal_groups_report(struct arena *arena,
				struct api_iscsi_create_portal_group_list *report)
{
	const struct iscsi_portal_group *group;

	if (!ARENA_LIST(arena, report, group_count))
		return;
	TAILQ_FOREACH(group, &iscsi_portal_groups, link) {
		struct api_iscsi_portal *room = arena_alloc(arena, group->count, sizeof(*room));

		if (room)
			report->items[report->count++] = call_for(group, room);
	}
}

void iscsi_portal_groups_bequeath(struct heritage *heritage)
{
	const struct iscsi_portal_group *group;

	TAILQ_FOREACH(group, &iscsi_portal_groups, link)
		for (size_t i = 0; i < group->count; i++)
			heirloom_descriptor(heritage_add(heritage, "iscsi_portal",
							 name_of(&group->portals[i]).text),
					    "socket", group->portals[i].fd);
}

static socklen_t resolve(const struct api_iscsi_portal *given, struct sockaddr_storage *address)
{
	const char *host = strcmp(given->host, "*") == 0 ? "0.0.0.0" : given->host;
	struct network_name name;

	if (!network_take_host(host, strlen(host), &name))
		return 0;
	return network_resolve(strcmp(host, "[*]") == 0 ? "::" : name.host, given->port, address);
}

static int open_portal(struct iscsi_portal *portal, const struct api_iscsi_portal *given,
		       struct error *error)
{
	if (!network_is_port(given->port))
		return error_set(error, -EINVAL,
				 "\"%.40s\" is not a port; give 1 to 65535, usually 3260",
				 given->port);

	socklen_t length = resolve(given, &portal->address);
	if (length == 0)
		return error_set(error, -EINVAL,
				 "\"%.80s\" is not an IP address; give one such as 192.0.2.1 or "
				 "[::1], not a name",
				 given->host);

	const struct network_name name = network_name_of(&portal->address);
	snprintf(portal->host, sizeof(portal->host),
		 portal->address.ss_family == AF_INET6 ? "[%s]" : "%s", name.host);
	memcpy(portal->port, name.service, sizeof(portal->port));

	struct heirloom *heirloom = inherited("iscsi_portal", name_of(portal).text);
	portal->fd = heirloom ? heirloom_descriptor(heirloom, "socket", -1) : -1;
	if (portal->fd < 0 && (portal->fd = network_listen(&portal->address, length, error)) < 0)
		return error_prefix(error, portal->fd,
				    "cannot listen on %s: ", name_of(portal).text);
	return 0;
}

static void accept_initiator(struct acceptor *acceptor, int fd, const struct sockaddr_storage *peer)
{
	iscsi_login_start(fd, CONTAINER_OF(acceptor, struct iscsi_portal, acceptor)->group->tag,
			  peer);
}

/* Each acceptor has a copy of the socket, so a start that fails leaves the group as it was. */
static int start(struct iscsi_portal_group *group, struct error *error)
{
	for (size_t i = 0; i < group->count; i++) {
		struct iscsi_portal *portal = &group->portals[i];
		int fd = fcntl(portal->fd, F_DUPFD_CLOEXEC, 0);

		portal->acceptor.accepted = accept_initiator;

		int rc = fd < 0 ? -errno : acceptor_start(&portal->acceptor, fd);
		if (rc == 0)
			continue;
		while (i--)
			acceptor_stop(&group->portals[i].acceptor);
		return error_set(error, rc, "cannot listen on %s: %s", name_of(portal).text,
				 strerror(-rc));
	}
	for (size_t i = 0; i < group->count; i++)
		log_notice("listening for iSCSI on %s", name_of(&group->portals[i]).text);
	group->has_started = true;
	return 0;
}

static void free_group(struct iscsi_portal_group *group)
{
	for (size_t i = 0; i < group->count; i++) {
		if (group->has_started)
			acceptor_stop(&group->portals[i].acceptor);
		close(group->portals[i].fd);
	}
	free(group);
}

static int check(const struct api_iscsi_create_portal_group *params, struct error *error)
{
	if (iscsi_portal_group_look_up(params->tag) || setting_is_missing(setting_of(params->tag)))
		return error_set(
			error, -EEXIST,
			"portal group %u exists already%s; give another tag, or delete it",
			params->tag,
			iscsi_portal_group_look_up(params->tag) ? "" : ", though it is missing");
	if (params->portals.count == 0 || params->portals.count > ISCSI_PORTALS_MAX)
		return error_set(error, -EINVAL, "portals has %zu entries; give 1 to %d",
				 params->portals.count, ISCSI_PORTALS_MAX);
	if (group_count == ISCSI_OBJECTS_MAX)
		return error_set(error, -ENOSPC, "there are %d portal groups, which is the limit",
				 ISCSI_OBJECTS_MAX);
	return iscsi_auth_check(params->discovery_auth, error);
}

int iscsi_portal_group_create(const struct api_iscsi_create_portal_group *params,
			      struct error *error)
{
	int rc = check(params, error);

	if (rc)
		return rc;

	struct iscsi_portal_group *group =
		calloc(1, sizeof(*group) + params->portals.count * sizeof(*group->portals));
	if (!group)
		return error_no_memory(error);
	group->tag = params->tag;
	group->is_private = params->private;
	group->has_auth = params->has_discovery_auth;
	group->discovery_auth = params->discovery_auth;
	while (rc == 0 && group->count < params->portals.count) {
		group->portals[group->count].group = group;
		rc = open_portal(&group->portals[group->count],
				 &params->portals.items[group->count], error);
		group->count += rc == 0;
	}
	if (rc || (!params->wait && (rc = start(group, error)))) {
		free_group(group);
		return rc;
	}
	TAILQ_INSERT_TAIL(&iscsi_portal_groups, group, link);
	by_tag[group->tag] = group;
	group_count++;
	keep(group);
	return 0;
}

int iscsi_portal_group_start(uint16_t tag, struct error *error)
{
	struct iscsi_portal_group *group = iscsi_portal_group_look_up(tag);

	if (!group)
		return report_absent(tag, error);

	int rc = group->has_started ? 0 : start(group, error);
	keep(group);
	return rc;
}

int iscsi_portal_group_set_auth(uint16_t tag, struct api_iscsi_auth auth, struct error *error)
{
	struct iscsi_portal_group *group = iscsi_portal_group_look_up(tag);

	if (!group)
		return report_absent(tag, error);
	if (iscsi_auth_check(auth, error))
		return -EINVAL;
	group->has_auth = true;
	group->discovery_auth = auth;
	keep(group);
	return 0;
}

static void destroy(struct iscsi_portal_group *group)
{
	TAILQ_REMOVE(&iscsi_portal_groups, group, link);
	by_tag[group->tag] = NULL;
	group_count--;
	free_group(group);
}

int iscsi_portal_group_delete(uint16_t tag, struct error *error)
{
	struct iscsi_portal_group *group = iscsi_portal_group_look_up(tag);

	if (!group && !setting_is_missing(setting_of(tag)))
		return report_absent(tag, error);
	iscsi_nodes_forget_group(tag, 0);
	setting_drop(setting_of(tag));
	if (group)
		destroy(group);
	iscsi_sessions_review();
	return 0;
}

void iscsi_portal_groups_clear(void)
{
	struct iscsi_portal_group *group, *next;

	TAILQ_FOREACH_SAFE(group, &iscsi_portal_groups, link, next)
		destroy(group);
}
