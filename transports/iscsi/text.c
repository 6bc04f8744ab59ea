/*
 * Text requests, and so discovery (RFC 7143, 11.10 and appendix C). The list of targets is made as
 * it is sent, so a long one takes no more memory than a short one.
 */
#include <stdio.h>
#include <stdlib.h>

#include "transports/iscsi/session.h"

void iscsi_conversation_end(struct iscsi_conversation *conversation)
{
	free(conversation->offers);
	free(conversation->answers);
	*conversation = (struct iscsi_conversation){.transfer_tag = conversation->transfer_tag + 1};
}

static bool is_wildcard(const struct iscsi_portal *portal)
{
	return strcmp(portal->host, "0.0.0.0") == 0 || strcmp(portal->host, "[::]") == 0;
}

/* One that listens everywhere is given as the address at which the initiator has reached us. */
static void list_portal(FILE *out, const struct iscsi_portal *portal,
			const struct iscsi_visitor *visitor)
{
	struct network_name local = network_name_of(&visitor->local);
	bool is_ipv6 = visitor->local.ss_family == AF_INET6;

	local.host[strcspn(local.host, "%")] = '\0';
	if (!is_wildcard(portal))
		fprintf(out, "TargetAddress=%s", portal->host);
	else if (portal->address.ss_family == visitor->local.ss_family)
		fprintf(out, is_ipv6 ? "TargetAddress=[%s]" : "TargetAddress=%s", local.host);
	else
		return;
	fprintf(out, ":%s,%u%c", portal->port, portal->group->tag, '\0');
}

static bool is_mapped_earlier(const struct iscsi_node *node, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (node->maps.items[i].pg_tag == node->maps.items[index].pg_tag)
			return true;
	return false;
}

/* With the portals through which this initiator could log in, if there are any. */
static void list_target(FILE *out, const struct iscsi_node *node, struct iscsi_visitor visitor)
{
	bool is_named = false;

	for (size_t i = 0; i < node->maps.count; i++) {
		visitor.portal_tag = node->maps.items[i].pg_tag;

		const struct iscsi_portal_group *group =
			iscsi_portal_group_look_up(visitor.portal_tag);
		if (!group || group->is_private || !group->has_started ||
		    is_mapped_earlier(node, i) || !iscsi_node_admits(node, &visitor))
			continue;
		if (!is_named)
			fprintf(out, "TargetName=%s%c", node->scsi.name, '\0');
		is_named = true;
		for (size_t portal = 0; portal < group->count; portal++)
			list_portal(out, &group->portals[portal], &visitor);
	}
}

/* Leaves more than `room` to be sent, or else all that there is. */
static bool refill(struct iscsi_session *session, const struct iscsi_pairs *first, size_t room)
{
	struct iscsi_conversation *conversation = &session->conversation;
	const char *only = conversation->only_target.text;
	const struct iscsi_node *node;
	struct iscsi_visitor visitor = session->terms.visitor;
	char *answers = NULL;
	size_t length = 0;
	FILE *out = open_memstream(&answers, &length);

	if (!out)
		return false;
	visitor.serial = session->id + 1;
	if (first)
		fwrite(first->text, 1, first->length, out);
	else
		fwrite(conversation->answers + conversation->sent, 1,
		       conversation->length - conversation->sent, out);
	TAILQ_FOREACH(node, &iscsi_nodes, link) {
		if (!conversation->lists_targets || ftell(out) > (long)room)
			break;
		if (node->scsi.id < conversation->next_target_id ||
		    (*only && strcmp(only, node->folded_name.text) != 0))
			continue;
		list_target(out, node, visitor);
		conversation->next_target_id = node->scsi.id + 1;
	}

	bool is_whole = !ferror(out);
	is_whole &= fclose(out) == 0;
	free(conversation->answers);
	conversation->answers = answers;
	conversation->length = length;
	conversation->sent = 0;
	return is_whole && answers;
}

/* A session with a target has not passed discovery's authentication, so it hears of no other. */
static bool ask_for_targets(struct iscsi_session *session, const char *which)
{
	struct iscsi_conversation *conversation = &session->conversation;
	const struct iscsi_node *own = session->terms.node;
	bool wants_all = strcmp(which, "All") == 0;

	if (own ? *which && strcasecmp(which, own->scsi.name) != 0 : !*which)
		return false;
	conversation->lists_targets = true;
	conversation->only_target =
		own ? own->folded_name : iscsi_name_fold(wants_all ? "" : which);
	return true;
}

static bool take_offers(struct iscsi_task *task, const struct iscsi_pairs *offers, size_t room)
{
	struct iscsi_pairs answers = {0};
	struct iscsi_pair pair;

	if (!iscsi_pairs_are_well_formed(offers))
		return false;
	for (size_t at = 0; iscsi_pairs_next(offers, &at, &pair);) {
		struct iscsi_parameters unused = {0};
		bool is_taken = false;

		if (strcmp(pair.key, "SendTargets") == 0)
			is_taken = ask_for_targets(task->session, pair.value);
		else if (strcmp(pair.key, "MaxRecvDataSegmentLength") == 0)
			is_taken =
				iscsi_parse_number(pair.value, ISCSI_LENGTH_MIN, ISCSI_LENGTH_MAX,
						   &task->text.peer_segment_bytes);
		else if (strcmp(pair.key, "InitiatorAlias") == 0)
			is_taken = true;
		else if (!iscsi_negotiate(&pair, &unused, &unused, &(struct iscsi_pairs){0})) {
			iscsi_pairs_add(&answers, "%s=NotUnderstood", pair.key);
			continue;
		}
		if (!is_taken)
			iscsi_pairs_add(&answers, "%s=Reject", pair.key);
	}
	return !answers.has_overflowed && refill(task->session, &answers, room);
}

static bool take_request(struct iscsi_task *task, size_t room)
{
	struct iscsi_conversation *conversation = &task->session->conversation;

	if (conversation->answers)
		return task->offset == 0 && refill(task->session, NULL, room);
	if (!conversation->offers &&
	    !(conversation->offers = calloc(1, sizeof(*conversation->offers))))
		return false;
	iscsi_pairs_append(conversation->offers, task->buffer, task->offset);
	return task->header.flags & ISCSI_CONTINUES ? !conversation->offers->has_overflowed
						    : take_offers(task, conversation->offers, room);
}

bool iscsi_converse(struct iscsi_task *task)
{
	struct iscsi_conversation *conversation = &task->session->conversation;
	const struct iscsi_header request = task->header;
	size_t room = MIN(task->buffer_bytes, task->text.peer_segment_bytes);

	if (request.transfer_tag == ISCSI_NO_TAG)
		iscsi_conversation_end(conversation);
	else if (be32toh(request.transfer_tag) != (conversation->transfer_tag & INT32_MAX))
		return false;
	if (!take_request(task, room)) {
		iscsi_conversation_end(conversation);
		return false;
	}
	conversation->sent = MIN(conversation->length, room);
	task->data = (struct iovec){task->buffer, conversation->sent};
	if (conversation->sent)
		memcpy(task->buffer, conversation->answers, conversation->sent);

	bool continues = conversation->sent < conversation->length;
	bool is_final = !continues && conversation->answers && request.flags & ISCSI_FINAL;
	if (!continues && conversation->answers)
		iscsi_conversation_end(conversation);
	task->header = (struct iscsi_header){
		.opcode = ISCSI_TEXT_RESPONSE,
		.flags = (is_final ? ISCSI_FINAL : 0) | (continues ? ISCSI_CONTINUES : 0),
		.task_tag = request.task_tag,
		.transfer_tag =
			is_final ? ISCSI_NO_TAG : htobe32(conversation->transfer_tag & INT32_MAX),
	};
	return true;
}
