/* The commands of a frozen queue, which follow its heirloom. */
#pragma once

#include "nvmf/request.h"

/* On the control thread. */
void nvmf_commands_bequeath(struct nvmf_queue *queue, struct heritage *heritage);
/* On the queue's reactor, while the control thread waits. False if memory is out. */
bool nvmf_commands_inherit(struct nvmf_queue *queue, const struct heirloom *owner);
