/*
 * Namespaces whose devices a successor must attach again. Hosts that have stayed connected wait for
 * them, and are not told that they have gone. For the control thread.
 */
#pragma once

#include "nvmf/subsystem.h"

void nvmf_returning_bequeath(const struct nvmf_subsystem *subsystem, struct heirloom *heirloom);
int nvmf_returning_inherit(struct nvmf_subsystem *subsystem, struct heirloom *heirloom,
			   struct error *error);
/* Fails while any is awaited, since a further successor would not know to wait. */
int nvmf_returning_check(struct error *error);
