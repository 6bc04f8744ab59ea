#include "apps/basaltd/front_ends.h"

#include "transports/iscsi/iscsi.h"
#include "transports/vhost/vhost.h"

static const struct front_end *const front_ends[] = {
	&iscsi_front_end,
	&vhost_front_end,
	NULL,
};

#define FOR_EACH_WITH(step)                                                   \
	for (const struct front_end *const *each = front_ends; *each; each++) \
		if ((*each)->step)

void front_ends_started(void)
{
	FOR_EACH_WITH(started)
		(*each)->started();
}

void front_ends_stop_await(void)
{
	FOR_EACH_WITH(stop_await)
		(*each)->stop_await();
}

int front_ends_check_upgrade(bool force, struct error *error)
{
	int rc = 0;

	FOR_EACH_WITH(check_upgrade)
		rc = rc ? rc : (*each)->check_upgrade(force, error);
	return rc;
}

void front_ends_bequeath_listeners(struct heritage *heritage)
{
	FOR_EACH_WITH(bequeath_listeners)
		(*each)->bequeath_listeners(heritage);
}

void front_ends_pause(void)
{
	FOR_EACH_WITH(pause)
		(*each)->pause();
}

int front_ends_drain_await(uint64_t deadline, struct error *error)
{
	int rc = 0;

	FOR_EACH_WITH(drain_await)
		rc = rc ? rc : (*each)->drain_await(deadline, error);
	return rc;
}

void front_ends_bequeath(struct heritage *heritage)
{
	FOR_EACH_WITH(bequeath)
		(*each)->bequeath(heritage);
}

int front_ends_inherit(struct heritage *heritage, struct error *error)
{
	int rc = 0;

	FOR_EACH_WITH(inherit)
		rc = rc ? rc : (*each)->inherit(heritage, error);
	return rc;
}

void front_ends_resume(void)
{
	FOR_EACH_WITH(resume)
		(*each)->resume();
}

void front_ends_let_go(void)
{
	FOR_EACH_WITH(let_go)
		(*each)->let_go();
}
