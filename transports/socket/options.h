/* Socket options, in the three sets that SPDK has. Connections use the one named posix. */
#pragma once

#include "api/api.h"

/* On the control thread. Only the members that `changes` has are changed. */
void tcp_options_set(const struct api_sock_impl_set_options *changes);
struct api_sock_impl_set_options tcp_options_get(enum api_sock_impl set);
void tcp_options_describe(struct api_sink *sink);

/* Sets up a connected socket. */
void tcp_options_apply(int fd);
/* 0 if zero-copy sends are off. */
uint32_t tcp_options_zero_copy_threshold(void);
/* Does nothing with 0, which is every option's default. */
void tcp_set_option(int fd, int level, int name, uint32_t value);
