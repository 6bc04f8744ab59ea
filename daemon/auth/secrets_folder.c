#include "auth/secrets_folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "state/state.h"

static const char *neighbour;

void secrets_keep_beside(const char *path)
{
	neighbour = path;
}

bool secrets_have_folder(void)
{
	return state_folder() || neighbour;
}

char *secrets_folder(void)
{
	const char *home = state_folder() ? state_folder() : neighbour;

	if (!home)
		return NULL;

	char *here = *home == '/' ? NULL : getcwd(NULL, 0), *folder;
	int length = asprintf(&folder, "%s%s%s%csecrets/", here ? here : "", here ? "/" : "", home,
			      state_folder() ? '/' : '.');

	free(here);
	return length < 0 ? NULL : folder;
}
