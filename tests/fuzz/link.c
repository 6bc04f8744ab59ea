#include "tests/fuzz/link.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LONGEST_INPUT_PDU = 256 * KIB };

void link_open(struct link *link, int fd)
{
	link_close(link);
	*link = (struct link){fd, true};
}

static void hang_up(struct link *link)
{
	if (link->open)
		close(link->fd);
	link->open = false;
}

void link_close(struct link *link)
{
	hang_up(link);
	free(link->received);
	*link = (struct link){0};
}

void link_drain(struct link *link)
{
	while (link->open) {
		int waiting = 0;

		ioctl(link->fd, FIONREAD, &waiting);

		uint8_t *received = realloc(link->received, link->received_bytes + waiting + 1);
		CHECK(received);
		link->received = received;

		ssize_t got = recv(link->fd, received + link->received_bytes, waiting + 1, 0);
		if (got < 0 && (errno == EAGAIN || errno == EINTR))
			return;
		if (got <= 0)
			hang_up(link);
		else
			link->received_bytes += (size_t)got;
	}
}

void link_send_await(struct link *link, const void *bytes, size_t count)
{
	for (size_t done = 0; link->open && done < count;) {
		ssize_t sent =
			send(link->fd, (const char *)bytes + done, count - done, MSG_NOSIGNAL);

		if (sent >= 0) {
			done += (size_t)sent;
			continue;
		}

		bool is_full = errno == EAGAIN || errno == EINTR;
		fuzz_settle_await();
		link_drain(link);
		if (!is_full)
			hang_up(link);
	}
}

void link_send_pdu_await(struct link *link, const struct pdu *pdu, size_t data_bytes)
{
	struct frame frame = frame_build(pdu, data_bytes, link->digests);

	frame_fix_digests(frame);
	link_send_await(link, frame.bytes, frame.count);
	free(frame.bytes);
}

static size_t header_bytes_of(uint8_t type)
{
	if (type == PDU_INIT_REQUEST || type == PDU_INIT_RESPONSE)
		return sizeof(struct pdu_init);
	return type == PDU_COMMAND ? sizeof(struct pdu_command) : sizeof(struct pdu_transfer);
}

static bool has_digest(const uint8_t *bytes, size_t count)
{
	return memcmp(bytes + count, &(__le32){pdu_digest(bytes, count)}, PDU_DIGEST_BYTES) == 0;
}

bool link_receive(struct link *link, struct pdu *pdu)
{
	const struct pdu_header *header = &pdu->header;

	link_drain(link);
	if (link->received_bytes - link->used_bytes < sizeof(*header))
		return false;

	const uint8_t *at = link->received + link->used_bytes;
	*pdu = (struct pdu){.data.at = at};
	memcpy(&pdu->header, at, sizeof(*header));

	size_t length = le32toh(header->length), head = header->header_length;
	size_t header_end = head + (header->flags & PDU_HEADER_DIGEST ? PDU_DIGEST_BYTES : 0);
	size_t tail = header->flags & PDU_DATA_DIGEST ? PDU_DIGEST_BYTES : 0;
	CHECK(head == header_bytes_of(header->type) && length >= header_end);
	if (link->received_bytes - link->used_bytes < length)
		return false;
	link->used_bytes += length;
	memcpy(&pdu->init, at, head);
	CHECK(header_end == head || has_digest(at, head));
	if (length == header_end || header->type < PDU_COMMAND)
		return true;
	CHECK(header->data_offset >= header_end && length > header->data_offset + tail);
	pdu->data = (struct input){at + header->data_offset, length - header->data_offset - tail};
	CHECK(tail == 0 || has_digest(pdu->data.at, pdu->data.left));
	return true;
}

struct frame frame_build(const struct pdu *pdu, size_t data_bytes, uint8_t digests)
{
	struct pdu_header header = pdu->header;
	size_t head = header_bytes_of(header.type);

	if (header.type >= PDU_COMMAND)
		header.flags |= digests & (data_bytes ? UINT8_MAX : PDU_HEADER_DIGEST);

	size_t start = head + (header.flags & PDU_HEADER_DIGEST ? PDU_DIGEST_BYTES : 0);
	size_t length =
		start + data_bytes + (header.flags & PDU_DATA_DIGEST ? PDU_DIGEST_BYTES : 0);
	const struct frame frame = {calloc(1, length), length};

	CHECK(frame.bytes);
	header.header_length = (uint8_t)head;
	header.data_offset = data_bytes ? (uint8_t)start : 0;
	header.length = htole32((uint32_t)length);
	memcpy(frame.bytes, &pdu->init, head);
	memcpy(frame.bytes, &header, sizeof(header));
	if (pdu->data.left)
		memcpy(frame.bytes + start, pdu->data.at, MIN(pdu->data.left, data_bytes));
	return frame;
}

static void put_digest(uint8_t *bytes, size_t count)
{
	pdu_put_digest(bytes + count, bytes, count);
}

void frame_fix_digests(struct frame frame)
{
	struct pdu_header header;

	input_read(&(struct input){frame.bytes, frame.count}, &header, sizeof(header));
	if (header.flags & INPUT_PDU_OWN_DIGESTS)
		return;
	if ((header.flags & PDU_HEADER_DIGEST) &&
	    (size_t)header.header_length + PDU_DIGEST_BYTES <= frame.count)
		put_digest(frame.bytes, header.header_length);
	if ((header.flags & PDU_DATA_DIGEST) && header.data_offset >= header.header_length &&
	    (size_t)header.data_offset + PDU_DIGEST_BYTES <= frame.count)
		put_digest(frame.bytes + header.data_offset,
			   frame.count - header.data_offset - PDU_DIGEST_BYTES);
}

struct frame input_frame(struct input *input)
{
	struct input ahead = *input;
	struct pdu_header header;

	input_read(&ahead, &header, sizeof(header));

	size_t length = MAX(le32toh(header.length), sizeof(header));
	size_t head = MAX(header.header_length, sizeof(header));
	bool padded = (header.flags & INPUT_PDU_HEADER_ONLY) && head <= length &&
		      length <= LONGEST_INPUT_PDU;
	struct input given = input_take(input, padded ? head : length);
	size_t count = padded ? length : given.left;
	const struct frame frame = {malloc(count + 1), count};

	CHECK(frame.bytes);
	input_read(&given, frame.bytes, count);
	if ((header.flags & INPUT_PDU_FIT_LENGTH) && count >= sizeof(struct pdu_transfer))
		((struct pdu_transfer *)frame.bytes)->length = htole32(
			(uint32_t)(length - header.data_offset -
				   (header.flags & PDU_DATA_DIGEST ? PDU_DIGEST_BYTES : 0)));
	frame_fix_digests(frame);
	return frame;
}

void seed_pdu(const struct pdu *pdu, size_t data_bytes, uint8_t digests)
{
	struct pdu marked = *pdu;

	marked.header.flags |= pdu->data.left ? 0 : INPUT_PDU_HEADER_ONLY;

	struct frame frame = frame_build(&marked, data_bytes, digests);
	seed_bytes(frame.bytes, pdu->data.left ? frame.count : header_bytes_of(pdu->header.type));
	free(frame.bytes);
}
