/* One user's CHAP secrets, and the files that stand for them wherever they are described. */
#include <ctype.h>
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "auth/private_file.h"
#include "auth/secrets_folder.h"
#include "core/worker.h"
#include "transports/iscsi/objects.h"

struct errand {
	int32_t tag;
	const char *user;
	struct iscsi_secret *secret;
	struct error *error;
	char *folder; /* of the daemon's own files */
};

/* An editor may have put a byte order mark before it, and white space around it. */
static int read_secret(struct iscsi_credential *credential, struct error *error)
{
	char bytes[PRIVATE_FILE_BYTES_MAX + 1] = {0}, *text = bytes;
	ssize_t length = private_file_read(credential->file, bytes, error);
	int rc = (int)MIN(length, 0);

	if (rc == 0 && strlen(bytes) != (size_t)length)
		rc = error_set(error, -EINVAL, "it has a NUL byte; save it as UTF-8");
	while (length > 0 && isspace((unsigned char)bytes[length - 1]))
		bytes[--length] = '\0';
	text += strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3;
	text += strspn(text, " \t\r\n");
	if (rc == 0)
		rc = *text ? iscsi_text_check("it", text, error)
			   : error_set(error, -EINVAL, "it is empty");
	snprintf(credential->secret, sizeof(credential->secret), "%.255s", text);
	explicit_bzero(bytes, sizeof(bytes));
	return rc ? error_prefix(error, rc, "secret file %.300s: ", credential->file) : 0;
}

static int read_secrets(void *argument)
{
	const struct errand *errand = argument;
	struct iscsi_secret *secret = errand->secret;
	int rc = secret->initiator.file ? read_secret(&secret->initiator, errand->error) : 0;

	return rc || !secret->target.file ? rc : read_secret(&secret->target, errand->error);
}

static bool is_given(const char *text)
{
	return text && *text;
}

/* `m` is what the parameters' names start with. */
static int take(struct iscsi_credential *credential, const char *m, const char *name,
		const char *secret, const char *file, struct error *error)
{
	if (!is_given(name) || is_given(secret) == is_given(file))
		return error_set(error, -EINVAL,
				 "give %suser with either %ssecret or %ssecret_file", m, m, m);
	if (iscsi_text_check(*m ? "muser" : "user", name, error) ||
	    (is_given(secret) && iscsi_text_check(*m ? "msecret" : "secret", secret, error)))
		return -EINVAL;
	if (is_given(secret) && (*secret == ' ' || secret[strlen(secret) - 1] == ' ' ||
				 strncmp(secret, "\xef\xbb\xbf", 3) == 0))
		return error_set(error, -EINVAL,
				 "%ssecret starts or ends with white space; remove that", m);
	if (is_given(file) && *file != '/')
		return error_set(error, -EINVAL, "%ssecret_file is not an absolute path", m);
	snprintf(credential->name, sizeof(credential->name), "%s", name);
	snprintf(credential->secret, sizeof(credential->secret), "%s", secret ? secret : "");
	return is_given(file) && !(credential->file = strdup(file)) ? error_no_memory(error) : 0;
}

static int load_await(const struct api_iscsi_secret *given, struct iscsi_secret *secret,
		      struct error *error)
{
	int rc =
		take(&secret->initiator, "", given->user, given->secret, given->secret_file, error);

	if (rc == 0 &&
	    (is_given(given->muser) || is_given(given->msecret) || is_given(given->msecret_file)))
		rc = take(&secret->target, "m", given->muser, given->msecret, given->msecret_file,
			  error);
	if (rc ||
	    (rc = worker_run_await(read_secrets, &(struct errand){.secret = secret, error}, error)))
		return rc;
	/* RFC 7143, 9.2.1. */
	if (strcmp(secret->initiator.secret, secret->target.secret) == 0)
		return error_set(error, -EINVAL,
				 "the target's secret is the initiator's, so either could pass for "
				 "the other; give two different ones");
	return 0;
}

int iscsi_secret_load_await(const struct api_iscsi_secret *given, struct iscsi_secret **secret,
			    struct error *error)
{
	if (!(*secret = calloc(1, sizeof(**secret))))
		return error_no_memory(error);

	int rc = load_await(given, *secret, error);
	if (rc) {
		iscsi_secret_free(*secret);
		*secret = NULL;
	}
	return rc;
}

struct file_name {
	char text[80];
};

/* The same group and user always give the same name, so a crash leaves no file to pile up. */
static struct file_name own_name(const struct errand *errand, const char *side)
{
	struct file_name name;

	snprintf(name.text, sizeof(name.text), "chap-%d-%s%s", errand->tag,
		 errand->user ? uuid_to_text(uuid_derive((struct uuid){0}, errand->user)).text : "",
		 side);
	return name;
}

static int write_secret(const struct errand *errand, struct iscsi_credential *credential,
			const char *side)
{
	const struct file_name name = own_name(errand, side);
	const char *given = credential->file, *folder = errand->folder;
	char *path;

	/* Another's file goes with that other, so it is copied. */
	if (!*credential->name || (given && (strncmp(given, folder, strlen(folder)) != 0 ||
					     strcmp(given + strlen(folder), name.text) == 0)))
		return 0;
	if (asprintf(&path, "%s%s", folder, name.text) < 0)
		return error_no_memory(errand->error);
	free(credential->file);
	credential->file = path;

	int rc = private_file_write(path, credential->secret, errand->error);
	credential->was_written = rc == 0;
	return rc;
}

static int write_secrets(void *argument)
{
	const struct errand *errand = argument;
	int rc = write_secret(errand, &errand->secret->initiator, ".initiator");

	return rc ? rc : write_secret(errand, &errand->secret->target, ".target");
}

int iscsi_secret_store_await(int32_t tag, struct iscsi_secret *secret, struct error *error)
{
	struct errand errand = {tag, secret->initiator.name, secret, error, secrets_folder()};
	int rc = errand.folder ? worker_run_await(write_secrets, &errand, error)
			       : error_no_memory(error);

	free(errand.folder);
	return rc;
}

static int remove_written(void *argument)
{
	const struct iscsi_secret *secret = argument;

	if (secret->initiator.was_written)
		unlink(secret->initiator.file);
	if (secret->target.was_written)
		unlink(secret->target.file);
	return 0;
}

void iscsi_secret_unstore_await(struct iscsi_secret *secret)
{
	worker_run_await(remove_written, secret, &(struct error){0});
}

static int erase_secrets(void *argument)
{
	const struct errand *errand = argument;
	const struct file_name start = own_name(errand, "");
	DIR *folder = errand->folder ? opendir(errand->folder) : NULL;

	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		if (strncmp(entry->d_name, start.text, strlen(start.text)) == 0)
			unlinkat(dirfd(folder), entry->d_name, 0);
	if (folder)
		closedir(folder);
	return 0;
}

void iscsi_secret_erase_await(int32_t tag, const char *user)
{
	struct error unused;
	struct errand errand = {tag, user, NULL, &unused, secrets_folder()};

	worker_run_await(erase_secrets, &errand, &unused);
	free(errand.folder);
}

struct api_iscsi_secret iscsi_secret_describe(const struct iscsi_secret *secret)
{
	return (struct api_iscsi_secret){
		.user = secret->initiator.name,
		.secret_file = secret->initiator.file,
		.muser = *secret->target.name ? secret->target.name : NULL,
		.msecret_file = secret->target.file,
	};
}

void iscsi_secret_free(struct iscsi_secret *secret)
{
	free(secret->initiator.file);
	free(secret->target.file);
	explicit_bzero(secret, sizeof(*secret));
	free(secret);
}
