/* Authentication Send and Receive, which carry a queue's DH-HMAC-CHAP. A host may repeat it. */
#include <stdlib.h>

#include "core/log.h"
#include "nvmf/request.h"

struct nvmf_authentication {
	struct nvmf_job job;
	struct nvmf_request *sending; /* while the job has the transaction */
	struct chap *chap;	      /* while one is under way */
	uint64_t key_serial;	      /* of the key that it began with */
	enum api_auth_state state;
	enum hash hash;
	enum api_dhchap_group group;
};

struct chap_policy nvmf_chap_policy;

static void end_transaction(struct nvmf_authentication *authentication)
{
	if (authentication->chap)
		chap_end(authentication->chap);
	free(authentication->chap);
	authentication->chap = NULL;
}

void nvmf_authentication_free(struct nvmf_queue *queue)
{
	if (queue->authentication)
		end_transaction(queue->authentication);
	free(queue->authentication);
}

bool nvmf_authentication_is_under_way(const struct nvmf_queue *queue)
{
	return queue->authentication && queue->authentication->chap;
}

void nvmf_authentication_pass(struct nvmf_queue *queue, struct heirloom *heirloom)
{
	if (!heirloom_number(heirloom, "has_authenticated", queue->authentication != NULL))
		return;
	if (!queue->authentication)
		queue->authentication = calloc(1, sizeof(*queue->authentication));

	struct nvmf_authentication *done = queue->authentication;
	if (!done) {
		error_no_memory(&heirloom->heritage->fault);
		return;
	}
	done->state = API_AUTH_STATE_COMPLETED;
	HEIRLOOM_PASS(heirloom, "dhchap_hash", done->hash);
	HEIRLOOM_PASS(heirloom, "dhchap_group", done->group);
	heirloom_require(heirloom, "dhchap_group",
			 done->hash <= HASH_SHA512 && done->group <= API_DHCHAP_GROUP_FFDHE8192);
}

static enum api_auth_state state_of(const struct chap *chap)
{
	if (chap->state == CHAP_FAILED)
		return chap->message_bytes ? API_AUTH_STATE_FAILURE1 : API_AUTH_STATE_ERROR;
	if (chap->state == CHAP_REPLY)
		return chap->message_bytes ? API_AUTH_STATE_CHALLENGE : API_AUTH_STATE_REPLY;
	if (chap->message_bytes)
		return API_AUTH_STATE_SUCCESS1;
	return chap->state == CHAP_SUCCEEDED ? API_AUTH_STATE_COMPLETED : API_AUTH_STATE_SUCCESS2;
}

static bool key_is_withdrawn(const struct nvmf_queue *queue)
{
	struct nvmf_controller *controller = queue->controller;
	const struct nvmf_host *host =
		nvmf_host_look_up(controller->subsystem, controller->host_nqn);

	return queue->is_stranger &&
	       (!host || key_serial(host->keys.host) != queue->authentication->key_serial);
}

/* Completes the command. If it was the transaction's last, the queue is admitted or closed. */
static void conclude(struct nvmf_request *request)
{
	struct nvmf_queue *queue = request->queue;
	struct nvmf_authentication *authentication = queue->authentication;
	const struct chap *chap = authentication->chap;

	authentication->state = state_of(chap);
	authentication->hash = chap->hash;
	authentication->group = chap->group;
	if (!chap_has_ended(chap) || chap->message_bytes) {
		nvmf_admin_complete(request, NVME_OK);
		return;
	}
	if (chap->state == CHAP_SUCCEEDED && !key_is_withdrawn(queue) && nvmf_queue_admit(queue)) {
		nvmf_admin_complete_and_admit(request);
	} else {
		authentication->state = API_AUTH_STATE_ERROR;
		nvmf_admin_complete_and_turn_away(
			request, chap->state == CHAP_FAILED ? NVME_OK : NVME_BAD_SEQUENCE);
	}
	end_transaction(authentication);
}

static void log_any_failure(const struct nvmf_queue *queue, const struct chap *chap)
{
	if (chap->state == CHAP_FAILED)
		log_warning("host %s at %s cannot authenticate to %s: %s", chap->host_nqn,
			    nvme_address_to_text(&queue->peer).text, chap->subsystem_nqn,
			    chap->failure);
}

static void take_message(struct nvmf_job *job)
{
	const struct nvmf_authentication *authentication =
		CONTAINER_OF(job, struct nvmf_authentication, job);
	const struct nvmf_request *request = authentication->sending;

	chap_target_take(authentication->chap, request->data.iov_base,
			 le32toh(request->command.auth.length));
}

static void message_taken(struct nvmf_job *job)
{
	struct nvmf_authentication *authentication =
		CONTAINER_OF(job, struct nvmf_authentication, job);
	struct nvmf_request *request = authentication->sending;

	authentication->sending = NULL;
	if (!job->has_worked) {
		nvmf_admin_complete(request, NVME_INTERNAL_ERROR);
		return;
	}
	log_any_failure(job->queue, authentication->chap);
	conclude(request);
}

static enum nvme_status begin_transaction(struct nvmf_queue *queue)
{
	struct nvmf_controller *controller = queue->controller;
	const struct nvmf_host *host =
		nvmf_host_look_up(controller->subsystem, controller->host_nqn);

	if (!host || !host->keys.host) {
		log_warning(
			"host %s at %s wants to authenticate to %s, and has no dhchap_key there",
			controller->host_nqn, nvme_address_to_text(&queue->peer).text,
			controller->subsystem->nqn);
		return NVME_BAD_SEQUENCE;
	}
	if (!queue->authentication &&
	    !(queue->authentication = calloc(1, sizeof(*queue->authentication))))
		return NVME_INTERNAL_ERROR;

	struct chap *chap = queue->authentication->chap = malloc(sizeof(*chap));
	if (!chap)
		return NVME_INTERNAL_ERROR;
	*chap = (struct chap){controller->host_nqn, controller->subsystem->nqn, nvmf_chap_policy,
			      host->keys.host->secret};
	queue->authentication->key_serial = key_serial(host->keys.host);
	if (host->keys.controller)
		chap->controller_key = host->keys.controller->secret;
	return NVME_OK;
}

static enum nvme_status take_send(struct nvmf_request *request)
{
	struct nvmf_queue *queue = request->queue;
	enum nvme_status status = NVME_OK;

	/* A host that is in may have given up halfway through an earlier transaction. */
	if (!queue->is_stranger && queue->authentication &&
	    chap_is_beginning(request->data.iov_base, le32toh(request->command.auth.length)))
		end_transaction(queue->authentication);
	if ((!queue->authentication || !queue->authentication->chap) &&
	    (status = begin_transaction(queue)))
		return status;

	struct nvmf_authentication *authentication = queue->authentication;
	if (authentication->chap->message_bytes) {
		chap_target_interrupt(authentication->chap);
		log_any_failure(queue, authentication->chap);
		conclude(request);
	} else {
		authentication->sending = request;
		authentication->job = (struct nvmf_job){queue, take_message, message_taken};
		nvmf_job_submit(&authentication->job);
	}
	return NVME_PENDING;
}

static enum nvme_status take_receive(struct nvmf_request *request)
{
	const struct nvmf_authentication *authentication = request->queue->authentication;
	struct chap *chap = authentication ? authentication->chap : NULL;

	if (!chap || !chap->message_bytes)
		return NVME_BAD_SEQUENCE;
	if (le32toh(request->command.auth.length) < chap->message_bytes)
		return NVME_BAD_FIELD;
	memcpy(request->data.iov_base, chap->message, chap->message_bytes);
	chap->message_bytes = 0;
	conclude(request);
	return NVME_PENDING;
}

enum nvme_status nvmf_authenticate(struct nvmf_request *request)
{
	const struct nvmf_authentication *authentication = request->queue->authentication;
	const struct nvme_command *command = &request->command;

	if ((le32toh(command->auth.protocol) & ~UINT8_MAX) != NVME_AUTH_PROTOCOL ||
	    command->auth.length == 0)
		return NVME_BAD_FIELD;
	if (le32toh(command->auth.length) > request->data.iov_len)
		return NVME_BAD_SGL_LENGTH;
	if (authentication &&
	    (authentication->sending || authentication->state == API_AUTH_STATE_ERROR))
		return NVME_BAD_SEQUENCE;
	return command->fabrics_type == nvme_fabrics_type_auth_send ? take_send(request)
								    : take_receive(request);
}

struct api_qpair_auth nvmf_authentication_report(const struct nvmf_queue *queue)
{
	const struct nvmf_authentication *authentication = queue->authentication;

	if (!authentication)
		return (struct api_qpair_auth){API_AUTH_STATE_NEGOTIATE, "unknown"};
	return (struct api_qpair_auth){
		authentication->state,
		authentication->hash ? api_dhchap_digest_name(authentication->hash - HASH_SHA256)
				     : "unknown",
		authentication->group,
	};
}
