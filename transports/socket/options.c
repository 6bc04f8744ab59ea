#include "transports/socket/options.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>

#include "state/setting.h"

enum { RECEIVE_WINDOW_BYTES = 4 * MIB };
/* For less, to pin the pages and collect the kernel's report costs more than to copy. */
enum { ZERO_COPY_BYTES = 16 * KIB };

/* A buffer size of 0 lets the kernel tune it. */
static struct api_sock_impl_set_options sets[API_SOCK_IMPL_SSL + 1];
static bool changed[API_SOCK_IMPL_SSL + 1];

#define FOR_EACH_OPTION(DO)             \
	DO(recv_buf_size)               \
	DO(send_buf_size)               \
	DO(enable_quickack)             \
	DO(enable_zerocopy_send_server) \
	DO(zerocopy_threshold)          \
	DO(enable_recv_pipe)            \
	DO(enable_zerocopy_send_client) \
	DO(enable_placement_id)         \
	DO(tls_version)

void tcp_options_set(const struct api_sock_impl_set_options *changes)
{
	struct api_sock_impl_set_options *set = &sets[changes->impl_name];

#define TAKE(option) set->option = changes->has_##option ? changes->option : set->option;
	FOR_EACH_OPTION(TAKE)
	changed[changes->impl_name] = true;

	const struct api_sock_impl_set_options options = tcp_options_get(changes->impl_name);
	char name[16];

	snprintf(name, sizeof(name), "sock_%s", api_sock_impl_name(changes->impl_name));
	api_emit_sock_impl_set_options(SETTING_KEEP(setting_key(SETTING_OPTION, name)), &options);
}

struct api_sock_impl_set_options tcp_options_get(enum api_sock_impl set)
{
	struct api_sock_impl_set_options options = sets[set];

#define SHOW(option) options.has_##option = true;
	FOR_EACH_OPTION(SHOW)
	options.impl_name = set;
	return options;
}

void tcp_options_describe(struct api_sink *sink)
{
	for (enum api_sock_impl set = 0; set < ARRAY_SIZE(sets); set++) {
		const struct api_sock_impl_set_options options = tcp_options_get(set);

		if (changed[set])
			api_emit_sock_impl_set_options(sink, &options);
	}
}

void tcp_set_option(int fd, int level, int name, uint32_t value)
{
	if (value)
		setsockopt(fd, level, name, &(int){(int)MIN(value, INT32_MAX)}, sizeof(int));
}

void tcp_options_apply(int fd)
{
	const struct api_sock_impl_set_options *options = &sets[API_SOCK_IMPL_POSIX];

	tcp_set_option(fd, IPPROTO_TCP, TCP_NODELAY, true);
	tcp_set_option(fd, SOL_SOCKET, SO_KEEPALIVE, true);
	tcp_set_option(fd, SOL_SOCKET, SO_RCVBUF, options->recv_buf_size);
	tcp_set_option(fd, SOL_SOCKET, SO_SNDBUF, options->send_buf_size);
	/*
	 * The kernel sizes the window by the round trip, which is too small for a queue of long
	 * writes. A high low-water mark widens it for good. Unlike SO_RCVBUF, that is not capped by
	 * net.core.rmem_max and leaves the kernel free to widen it further.
	 */
	tcp_set_option(fd, SOL_SOCKET, SO_RCVLOWAT, RECEIVE_WINDOW_BYTES);
	tcp_set_option(fd, SOL_SOCKET, SO_RCVLOWAT, 1);
}

uint32_t tcp_options_zero_copy_threshold(void)
{
	const struct api_sock_impl_set_options *options = &sets[API_SOCK_IMPL_POSIX];

	if (!options->enable_zerocopy_send_server)
		return 0;
	return options->zerocopy_threshold ? options->zerocopy_threshold : ZERO_COPY_BYTES;
}
