/* Preloaded beside ThreadSanitizer's runtime, which would crash the shells that fio starts. */
#include <stdlib.h>

__attribute__((constructor)) static void spare_children(void)
{
	unsetenv("LD_PRELOAD");
}
