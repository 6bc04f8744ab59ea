#pragma once

#include "nvmf/transport.h"

extern const struct nvmf_transport_ops tcp_target_ops;
