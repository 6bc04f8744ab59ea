#include "bdev_modules/rbd/library.h"

#include <dlfcn.h>
#include <pthread.h>

#define SONAME "librbd.so.1"

struct ceph_library ceph;

static int load(struct error *error)
{
	/* It brings librados with it. Neither can be unloaded safely. */
	void *library = dlopen(SONAME, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
	const char *lacking = NULL;

	if (!library)
		return error_set(error, -ELIBACC,
				 "Ceph's library cannot be loaded (%s); install librbd1",
				 dlerror());
#define CEPH_LOOK_UP(name) lacking = (ceph.name = dlsym(library, #name)) ? lacking : #name;
	CEPH_FUNCTIONS(CEPH_LOOK_UP)
#undef CEPH_LOOK_UP
	if (lacking)
		return error_set(error, -ELIBBAD,
				 SONAME " lacks %s; install that of Ceph 16 or later, and restart",
				 lacking);
	/* The release that lifted the limit brought this call. */
	ceph.compares_stripe_units = dlsym(library, "rbd_aio_compare_and_writev") != NULL;
	return 0;
}

int ceph_library_load(struct error *error)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static bool is_loaded;

	pthread_mutex_lock(&lock);
	int rc = is_loaded ? 0 : load(error);

	is_loaded = rc == 0;
	pthread_mutex_unlock(&lock);
	return rc;
}
