/*
 * A stranger is a connection that has not yet been admitted. What strangers cost is shared out by
 * their source address, so a flood from one harms only that one. For the control thread.
 */
#pragma once

#include "core/name_map.h"
#include "nvmf/transport.h"

enum { NVMF_DEFAULT_MAX_STRANGERS = 4096 };

extern uint32_t nvmf_max_strangers;

/* It lasts while it has any queue. */
struct nvmf_source {
	struct name_entry entry;
	unsigned int queue_count;
	unsigned int admitted_count; /* of those; one that anyone could have opened is left out */
	_Atomic uint64_t proved_at;  /* when an I/O queue last proved a key; for any thread */
	size_t weight;		     /* of its strangers */
	TAILQ_HEAD(, nvmf_queue) strangers; /* the oldest first */
	TAILQ_ENTRY(nvmf_source) link;	    /* while it has any */
	TAILQ_HEAD(, nvmf_job) jobs;
	TAILQ_ENTRY(nvmf_source) job_link; /* while it has any */
	char address[sizeof(((struct nvme_address *)NULL)->host)];
};

/* May disconnect another, to make room. */
void nvmf_stranger_arrive(struct nvmf_queue *queue);
/* May be repeated. */
void nvmf_stranger_admit(struct nvmf_queue *queue);
void nvmf_source_forget_queue(struct nvmf_queue *queue);

/* Ends the queue's job undone, if it has one that waits. */
void nvmf_job_cancel(struct nvmf_queue *queue);
