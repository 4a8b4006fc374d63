#include "parse.h"

#include <string.h>
#include <zlib.h>

enum { TYPE_IPV4 = 0x0800, TYPE_IPV6 = 0x86DD };
enum { NEXT_IPV4 = 4, NEXT_UDP = 17, NEXT_IPV6 = 41, NEXT_SRH = 43 };
enum { DSCP_TRIMMED = 9, DSCP_TRIMMED_LASTHOP = 11 }; /* the vectors' own; a network configures them */

static const struct opcode {
    uint8_t first, last;
    struct part {
        const char *name;
        const struct layout *layout;
    } parts[5]; /* up to one with no name */
} OPCODES[] = {
    {0xC6, 0xC8, {{"meth", &METH}, {"tseth", &TSETH}, {"reth", &RETH}}},
    {0xC9, 0xC9, {{"meth", &METH}, {"tseth", &TSETH}, {"reth", &RETH}, {"immdt", &IMMDT}}},
    {0xCA, 0xCA, {{"meth", &METH}, {"tseth", &TSETH}, {"reth", &RETH}}},
    {0xCB, 0xCB, {{"meth", &METH}, {"tseth", &TSETH}, {"reth", &RETH}, {"immdt", &IMMDT}}},
    {0xD1, 0xD1, {{"aeth", &AETH}}},
    {0xD8, 0xD8, {{"erth", &ERTH}}},
    {0xD9, 0xD9, {{"eeth", &EETH}}},
    {0xDC, 0xDC, {{"seth", &SETH}, {"cc_state", &CC_STATE}}},
    {0xDD, 0xDD, {{"neth", &NETH}}},
    {0xDE, 0xDE, {{"peth", &PETH}}},
};

int64_t field_value(const struct frame *frame, const struct header *header, const struct field *field) {
    int64_t value = 0, range = 1;
    for (size_t at = field->first; at <= field->last; at++, range <<= 8) /* zeros follow a short EETH */
        value = value << 8 | (at < header->size ? frame->bytes[header->offset + at] : 0);
    if (field->mask) return (value & field->mask) / (field->mask & -field->mask);
    return field->form == SIGNED_NUMBER && value >= range / 2 ? value - range : value;
}

/* A field of the header that was taken last. */
static int64_t get(const struct frame *frame, const char *name) {
    const struct header *header = &frame->headers[frame->count - 1];
    const struct field *field = header->layout->fields;
    while (strcmp(field->name, name)) field++;
    return field_value(frame, header, field);
}

static bool take_sized(struct frame *frame, const char *name, const struct layout *layout, size_t size) {
    if (frame->payload + size > frame->end) return false;
    frame->headers[frame->count++] = (struct header){name, layout, frame->payload, size};
    frame->payload += size;
    return true;
}

static bool take(struct frame *frame, const char *name, const struct layout *layout) {
    return take_sized(frame, name, layout, layout->size);
}

static bool is_tag(int64_t type) { return type == 0x8100 || type == 0x88A8 || type == 0x9100; }

static bool take_srh(struct frame *frame) {
    if (frame->payload + SRH.size > frame->end) return false;
    return take_sized(frame, "srh", &SRH, SRH.size + 8 * frame->bytes[frame->payload + 1]);
}

const char *parse_to_bth(struct frame *frame, const uint8_t *bytes, size_t length) {
    *frame = (struct frame){.bytes = bytes, .end = length};
    bool whole = take(frame, "eth", &ETH);
    if (whole && is_tag(get(frame, "ethertype"))) whole = take(frame, "vlan", &VLAN);
    if (whole && is_tag(get(frame, "ethertype"))) whole = take(frame, "inner_vlan", &VLAN);
    if (!whole) return "it ends before its IP header";

    int64_t type = get(frame, "ethertype");
    if (type != TYPE_IPV4 && type != TYPE_IPV6) return "it is not IP";
    bool ipv4 = type == TYPE_IPV4;
    frame->encapsulation = ipv4 ? "ipv4" : "ipv6";
    if (!take(frame, "ip", ipv4 ? &IPV4 : &IPV6)) return "it ends in its IP header";
    frame->trimmed = get(frame, "dscp") == DSCP_TRIMMED || get(frame, "dscp") == DSCP_TRIMMED_LASTHOP;

    if (!ipv4 && get(frame, "next_header") != NEXT_UDP) {
        frame->headers[frame->count - 1].name = "outer";
        bool srh = get(frame, "next_header") == NEXT_SRH;
        frame->encapsulation = srh ? "srv6_srh" : "srv6";
        if (srh && !take_srh(frame)) return "it ends in its SRH";
        ipv4 = get(frame, "next_header") == NEXT_IPV4;
        if (!ipv4 && get(frame, "next_header") != NEXT_IPV6) return "it carries neither UDP nor IP";
        if (!take(frame, "ip", ipv4 ? &IPV4 : &IPV6)) return "it ends in its inner IP header";
    }
    frame->ip = frame->headers[frame->count - 1].offset;
    if (get(frame, "version") != (ipv4 ? 4 : 6)) return "its IP version is not the one announced";
    if (ipv4 && get(frame, "ihl") != 5) return "it has IP options";
    if (get(frame, ipv4 ? "protocol" : "next_header") != NEXT_UDP) return "it is not UDP";

    /* A trimmed frame's lengths may be stale. Any other goes by its IP length, for a NACK's sake. */
    if (!frame->trimmed) {
        if (frame->ip + (ipv4 ? 0 : IPV6.size) + get(frame, "length") != length)
            return "its IP length is not its own";
        frame->end -= ICRC_SIZE;
    }
    if (!take(frame, "udp", &UDP)) return "it ends in its UDP header";
    frame->udp_end = frame->payload - UDP.size + get(frame, "length");
    if (get(frame, "dport") != 4971 && get(frame, "dport") != 4791) return "its UDP port is not MRC's";
    return take(frame, "bth", &BTH) ? NULL : "it ends in its BTH";
}

static const struct part *parts_of(int64_t opcode) {
    for (size_t i = 0; i < sizeof OPCODES / sizeof *OPCODES; i++)
        if (OPCODES[i].first <= opcode && opcode <= OPCODES[i].last) return OPCODES[i].parts;
    return NULL;
}

const char *parse_after_bth(struct frame *frame) {
    const struct part *part = parts_of(get(frame, "opcode"));
    if (!part) return "its opcode is unknown";
    bool write = part->layout == &METH, timestamped = get(frame, "ts");
    size_t pad = write ? get(frame, "pad") : 0;

    for (; part->name; part++) {
        if (part->layout == &TSETH && !timestamped) continue;
        if (take(frame, part->name, part->layout)) continue;
        if (frame->trimmed) return NULL; /* what is left of a header is not payload */
        if (part->layout != &EETH) return "it ends in its opcode's headers";
        take_sized(frame, part->name, &EETH, frame->end - frame->payload); /* R24: it may be short */
    }
    /* A trim may have spared some of the pad and iCRC, and only the UDP length says where those were. */
    size_t end = frame->trimmed ? frame->udp_end - ICRC_SIZE : frame->end;
    if (frame->payload + pad > end) return "it has no room for its pad";
    frame->payload_length = (end - pad < frame->end ? end - pad : frame->end) - frame->payload;
    return NULL;
}

bool compute_icrc(const uint8_t *packet, size_t length, uint8_t *masked, uint8_t icrc[ICRC_SIZE]) {
    static const uint8_t OVER_IPV4[40] = {
        [1] = 0xFF, [8] = 0xFF, [10] = 0xFF, [11] = 0xFF, [26] = 0xFF, [27] = 0xFF, [32] = 0xFF};
    static const uint8_t OVER_IPV6[60] = {
        [0] = 0x0F, [1] = 0xFF, [2] = 0xFF, [3] = 0xFF, [7] = 0xFF, [46] = 0xFF, [47] = 0xFF, [52] = 0xFF};
    bool ipv4 = length && packet[0] >> 4 == 4;
    const uint8_t *ones = ipv4 ? OVER_IPV4 : OVER_IPV6;
    size_t headers = ipv4 ? sizeof OVER_IPV4 : sizeof OVER_IPV6;
    if (length < headers) return false;

    memset(masked, 0xFF, ICRC_PREFIX);
    for (size_t i = 0; i < length; i++) masked[ICRC_PREFIX + i] = packet[i] | (i < headers ? ones[i] : 0);
    uLong crc = crc32(0, masked, ICRC_PREFIX + length);
    for (int i = 0; i < ICRC_SIZE; i++) icrc[i] = crc >> 8 * i;
    return true;
}
