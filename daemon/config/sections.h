/* The configuration as it is now, in the sections that SPDK calls subsystems. */
#pragma once

#include "rpc/codec.h"

/* In the order in which they load. */
void config_sections_report(struct arena *arena, struct api_framework_subsystem_list *report);

/* Gives a new list of the calls that would recreate the section. */
int config_section_describe(const char *name, json_t **calls, struct error *error);
