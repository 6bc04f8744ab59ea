/* Numbers in network order, at any alignment. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

static inline uint16_t load_be16(const uint8_t *at)
{
	return (uint16_t)(at[0] << 8 | at[1]);
}

static inline uint32_t load_be32(const uint8_t *at)
{
	uint32_t value;

	memcpy(&value, at, sizeof(value));
	return be32toh(value);
}

static inline uint64_t load_be64(const uint8_t *at)
{
	return (uint64_t)load_be32(at) << 32 | load_be32(at + 4);
}

static inline void store_be16(uint8_t *at, uint16_t value)
{
	memcpy(at, &(uint16_t){htobe16(value)}, sizeof(value));
}

static inline void store_be32(uint8_t *at, uint32_t value)
{
	memcpy(at, &(uint32_t){htobe32(value)}, sizeof(value));
}

static inline void store_be64(uint8_t *at, uint64_t value)
{
	memcpy(at, &(uint64_t){htobe64(value)}, sizeof(value));
}
