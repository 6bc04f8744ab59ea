/* A session's tasks, and the lists that they are on. */
#include <string.h>

#include "transports/iscsi/session.h"

static bool is_listed(enum iscsi_task_state state)
{
	return state != TASK_UNLISTED && state != TASK_AWAY;
}

static struct iscsi_task_list *list_of(struct iscsi_session *session, enum iscsi_task_state state)
{
	switch (state) {
	case TASK_FREE:
		return &session->free;
	case TASK_RECEIVING:
		return &session->receiving;
	case TASK_WAITING:
		return &session->waiting;
	default:
		return &session->sender.ready;
	}
}

void iscsi_task_move(struct iscsi_task *task, enum iscsi_task_state state)
{
	struct iscsi_session *session = task->session;

	if (is_listed(task->state))
		TAILQ_REMOVE(list_of(session, task->state), task, link);
	session->away_count += (state == TASK_AWAY) - (task->state == TASK_AWAY);
	task->state = state;
	/* The task used last is used next, so a quiet session touches little of its memory. */
	if (state == TASK_FREE)
		TAILQ_INSERT_HEAD(&session->free, task, link);
	else if (is_listed(state))
		TAILQ_INSERT_TAIL(list_of(session, state), task, link);
	if (state >= TASK_SOLICITING && !session->sender.is_blocked && !session->is_closed)
		deferred_schedule(&session->sender.flush);
}

struct iscsi_task *iscsi_task_take(struct iscsi_session *session, bool is_in_window)
{
	uint32_t *free_count = is_in_window ? &session->window_free : &session->spares_free;
	struct iscsi_task *task = TAILQ_FIRST(&session->free);

	if (UNLIKELY(*free_count == 0))
		return NULL;
	--*free_count;
	if (LIKELY(task))
		TAILQ_REMOVE(&session->free, task, link);
	else
		task = &session->tasks[session->fresh_count++];
	task->session = session;
	task->state = TASK_UNLISTED;
	task->is_in_window = is_in_window;
	task->is_command = task->is_doomed = task->is_borrowed = false;
	task->buffer = NULL;
	task->data = (struct iovec){0};
	task->buffer_bytes = task->offset = task->data_sn = task->r2t_sn = 0;
	return task;
}

void iscsi_task_free(struct iscsi_task *task)
{
	struct iscsi_session *session = task->session;

	if (task->is_command) {
		scsi_finish(&task->command);
		session->ordered_count -= iscsi_task_attribute(task) == ISCSI_ORDERED;
	}
	if (task->buffer)
		buffer_release(task->buffer);
	if (UNLIKELY(session->receiver.task == task))
		session->receiver.task = NULL;
	if (UNLIKELY(session->text == task))
		session->text = NULL;
	++*(task->is_in_window ? &session->window_free : &session->spares_free);
	iscsi_task_move(task, TASK_FREE);
}

void iscsi_task_give_buffer(struct iscsi_task *task, void *buffer, uint32_t bytes)
{
	if (task->buffer) {
		memcpy(buffer, task->buffer, MIN(task->offset, task->buffer_bytes));
		buffer_release(task->buffer);
	}
	task->buffer = buffer;
	task->buffer_bytes = bytes;
}

bool iscsi_task_return(struct iscsi_task *task)
{
	struct iscsi_session *session = task->session;

	iscsi_task_move(task, TASK_UNLISTED);
	if (LIKELY(!session->is_closed && !session->farewell))
		return true;
	iscsi_task_free(task);
	if (session->away_count == 0 && session->is_closed)
		deferred_schedule(&session->sender.flush);
	else if (session->away_count == 0)
		iscsi_task_move(session->farewell, TASK_RESPONDING);
	return false;
}
