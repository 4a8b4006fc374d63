/* Takes a frame apart as docs/formats.md describes. */
#ifndef PARSE_H
#define PARSE_H

#include <stdbool.h>

#include "layouts.h"

enum { MAX_FRAME = 16384, MAX_HEADERS = 12, ICRC_SIZE = 4, ICRC_PREFIX = 8 };

struct header {
    const char *name;
    const struct layout *layout;
    size_t offset, size;
};

struct frame {
    const uint8_t *bytes;
    size_t end; /* of the headers, payload and pad: where the iCRC starts, if there is one */
    size_t udp_end; /* by the UDP length */
    struct header headers[MAX_HEADERS];
    size_t count;
    size_t ip, payload, payload_length; /* ip is the inner header's offset */
    const char *encapsulation;
    bool trimmed;
};

/* These return NULL, or what is wrong with the frame. The second goes on from the first. */
const char *parse_to_bth(struct frame *frame, const uint8_t *bytes, size_t length);
const char *parse_after_bth(struct frame *frame);

int64_t field_value(const struct frame *frame, const struct header *header, const struct field *field);

/* The packet runs from its IP header to its pad's end, and masked takes ICRC_PREFIX bytes more.
 * False if the packet does not reach the end of a BTH. */
bool compute_icrc(const uint8_t *packet, size_t length, uint8_t *masked, uint8_t icrc[ICRC_SIZE]);

#endif
