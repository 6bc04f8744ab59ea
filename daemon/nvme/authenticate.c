/* The host's DH-HMAC-CHAP, on a queue that has connected. */
#include <openssl/crypto.h>

#include "auth/chap.h"
#include "core/worker.h"
#include "nvme/transport.h"

struct exchange {
	struct chap chap;
	uint8_t received[roundup(CHAP_MESSAGE_MAX, 512)];
};

static enum nvme_status transfer_await(struct nvme_queue *queue, uint8_t type, void *message,
				       size_t bytes)
{
	const struct nvme_command command = {
		.opcode = nvme_admin_fabrics,
		.fabrics_type = type,
		.auth = {htole32(NVME_AUTH_PROTOCOL), htole32((uint32_t)bytes)},
	};

	return nvme_execute_await(queue, &command, message, bytes, NULL);
}

static int take_message(void *argument)
{
	struct exchange *exchange = argument;

	chap_host_take(&exchange->chap, exchange->received, sizeof(exchange->received));
	/* Left to the thread's end, this could meet the process's. */
	OPENSSL_thread_stop();
	return 0;
}

static int converse_await(struct nvme_queue *queue, struct exchange *exchange, struct error *error)
{
	struct chap *chap = &exchange->chap;
	enum nvme_status status = NVME_OK;
	int rc;

	for (chap_host_begin(chap); chap->message_bytes;) {
		status = transfer_await(queue, nvme_fabrics_type_auth_send, chap->message,
					chap->message_bytes);
		if (status || chap_has_ended(chap) ||
		    (status = transfer_await(queue, nvme_fabrics_type_auth_receive,
					     exchange->received, sizeof(exchange->received))))
			break;
		if ((rc = worker_run_await(take_message, exchange, error)))
			return rc;
	}
	if (chap->state == CHAP_FAILED)
		return error_set(error, -EACCES, "authentication failed: %s", chap->failure);
	if (status && status != NVME_NO_PATH)
		return error_set(
			error, -EACCES,
			"it answered authentication with %s; check that it has keys for the "
			"host %s",
			nvme_status_to_text(status).text, chap->host_nqn);
	return nvme_explain(queue->controller, status, "authentication", error);
}

static bool is_unusable(const struct nvme_secret *key)
{
	return key && key->kind != NVME_SECRET_CHAP;
}

int nvme_authenticate_await(struct nvme_queue *queue, struct error *error)
{
	const struct nvme_location *location = &queue->controller->details.location;
	const struct nvme_options *options = &queue->controller->options;

	if (!options->dhchap_key)
		return error_set(error, -EACCES,
				 "the host %s must authenticate; give its dhchap_key",
				 location->hostnqn);
	if (is_unusable(options->dhchap_key) || is_unusable(options->dhchap_ctrlr_key))
		return error_set(error, -ENOKEY,
				 "a key to authenticate with has been removed, or is not for "
				 "DH-HMAC-CHAP");

	struct exchange exchange = {{
		.host_nqn = location->hostnqn,
		.subsystem_nqn = location->subnqn,
		.policy = {options->barred_digests, options->barred_groups},
		.host_key = *options->dhchap_key,
	}};
	if (options->dhchap_ctrlr_key)
		exchange.chap.controller_key = *options->dhchap_ctrlr_key;

	int rc = converse_await(queue, &exchange, error);
	chap_end(&exchange.chap);
	return rc;
}

void nvme_use_keys(struct nvme_controller *controller, const struct nvme_secret *dhchap_key,
		   const struct nvme_secret *dhchap_ctrlr_key)
{
	controller->options.dhchap_key = dhchap_key;
	controller->options.dhchap_ctrlr_key = dhchap_ctrlr_key;
}

int nvme_set_keys_await(struct nvme_controller *controller, const struct nvme_secret *dhchap_key,
			const struct nvme_secret *dhchap_ctrlr_key, struct error *error)
{
	int rc = 0;

	if (!controller->transport->fabric)
		return error_set(error, -EINVAL, "an SSD on PCIe takes no keys");
	controller->users++;
	task_lock_await(&controller->lock);

	const struct nvme_options former = controller->options;
	nvme_use_keys(controller, dhchap_key, dhchap_ctrlr_key);
	if (dhchap_key && controller->state == NVME_READY &&
	    (rc = nvme_authenticate_await(controller->admin, error))) {
		nvme_use_keys(controller, former.dhchap_key, former.dhchap_ctrlr_key);
		/* The target is about to close the connection. */
		nvme_controller_fault(controller, "%s", error->text);
	}
	task_unlock(&controller->lock);
	controller->users--;
	event_signal(&controller->wake);
	return rc ? error_prefix(error, rc,
				 "%s: ", nvme_location_to_text(&controller->details.location).text)
		  : 0;
}
