/* The harness's end of a connection, and NVMe/TCP's PDUs for whichever side it plays. */
#pragma once

#include "tests/fuzz/harness.h"
#include "transports/tcp/framing.h"

struct link {
	int fd;
	bool open;
	uint8_t digests; /* as in a header's flags */
	uint8_t *received;
	size_t received_bytes;
	size_t used_bytes;
};

struct pdu {
	union {
		struct pdu_header header;
		struct pdu_init init;
		struct pdu_command command;
		struct pdu_response response;
		struct pdu_transfer transfer;
	};
	struct input data; /* good until the link is next used */
};

/* A PDU, or a row of them. The caller frees `bytes`. */
struct frame {
	uint8_t *bytes;
	size_t count;
};

/* A zeroed link is closed, and to close it again does no harm. */
void link_open(struct link *link, int fd);
void link_close(struct link *link);

/* Closes the link if the other end has. Does not wait for that end to act on the bytes. */
void link_send_await(struct link *link, const void *bytes, size_t count);
/* Adds all that has come to `received`. */
void link_drain(struct link *link);
/* Frames the PDU, and sends it. */
void link_send_pdu_await(struct link *link, const struct pdu *pdu, size_t data_bytes);
/* Takes the next PDU that has come whole, if any. One that is malformed is a finding. */
bool link_receive(struct link *link, struct pdu *pdu);

/*
 * Fills in the header's lengths and digest flags, for `data_bytes` of data: the PDU's own, and then
 * zeroes. The digests themselves are left to frame_fix_digests().
 */
struct frame frame_build(const struct pdu *pdu, size_t data_bytes, uint8_t digests);
/* Of one PDU, by what its own header says, as far as that makes sense. */
void frame_fix_digests(struct frame frame);

/* Reserved flags of a PDU in an input. */
enum {
	INPUT_PDU_FIT_LENGTH = 1 << 5,	/* the length of a transfer follows from that of its PDU */
	INPUT_PDU_HEADER_ONLY = 1 << 6, /* the rest is zeroes, which the input leaves out */
	INPUT_PDU_OWN_DIGESTS = 1 << 7,
};

/* Takes one PDU, however it is formed, and gives it the digests that it claims to have. */
struct frame input_frame(struct input *input);
/* In the form that input_frame() takes. */
void seed_pdu(const struct pdu *pdu, size_t data_bytes, uint8_t digests);
