/* Scatter lists, treated as one run of bytes. The caller has checked the ranges. */
#pragma once

#include <sys/uio.h>

#include "core/util.h"

void iov_gather(void *to, const struct iovec *iov, size_t count);
void iov_scatter(const struct iovec *iov, size_t count, const void *from);
void iov_zero(const struct iovec *iov, size_t count);
bool iov_equal(const struct iovec *iov, size_t count, const void *bytes);
/* NULL if `offset` lies past the end. */
uint8_t *iov_byte_at(const struct iovec *iov, size_t count, size_t offset);
