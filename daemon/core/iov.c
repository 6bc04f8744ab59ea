#include "core/iov.h"

#include <string.h>

void iov_gather(void *to, const struct iovec *iov, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		memcpy(to, iov[i].iov_base, iov[i].iov_len);
		to = (char *)to + iov[i].iov_len;
	}
}

void iov_scatter(const struct iovec *iov, size_t count, const void *from)
{
	for (size_t i = 0; i < count; i++) {
		memcpy(iov[i].iov_base, from, iov[i].iov_len);
		from = (const char *)from + iov[i].iov_len;
	}
}

void iov_zero(const struct iovec *iov, size_t count)
{
	for (size_t i = 0; i < count; i++)
		memset(iov[i].iov_base, 0, iov[i].iov_len);
}

bool iov_equal(const struct iovec *iov, size_t count, const void *bytes)
{
	for (size_t i = 0; i < count; i++) {
		if (memcmp(iov[i].iov_base, bytes, iov[i].iov_len) != 0)
			return false;
		bytes = (const char *)bytes + iov[i].iov_len;
	}
	return true;
}

uint8_t *iov_byte_at(const struct iovec *iov, size_t count, size_t offset)
{
	for (size_t i = 0; i < count; offset -= iov[i++].iov_len)
		if (offset < iov[i].iov_len)
			return (uint8_t *)iov[i].iov_base + offset;
	return NULL;
}
