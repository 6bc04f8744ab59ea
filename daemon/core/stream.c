#include "core/stream.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>

__attribute__((target("avx2"))) static void stream_lines(__m256i *to, const __m256i_u *from,
							 size_t bytes)
{
	for (size_t i = 0; i < bytes / sizeof(*to); i += 2) {
		_mm256_stream_si256(to + i, _mm256_loadu_si256(from + i));
		_mm256_stream_si256(to + i + 1, _mm256_loadu_si256(from + i + 1));
	}
}
#endif

void stream_copy(void *to, const void *from, size_t bytes)
{
#ifdef __x86_64__
	if (((uintptr_t)to | bytes) % (2 * sizeof(__m256i)) == 0 &&
	    __builtin_cpu_supports("avx2")) {
		stream_lines(to, from, bytes);
		return;
	}
#endif
	memcpy(to, from, bytes);
}
