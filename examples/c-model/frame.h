/* The envelope of an MRC packet: Ethernet, VLAN, IPv4 or IPv6, UDP, and the iCRC. */
#ifndef FRAME_H
#define FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { BTH_SIZE = 12, UDP_SIZE = 8, ICRC_SIZE = 4, MAX_REPLY_FRAME = 128 };

struct port {
    uint8_t number, mac[6], peer_mac[6];
    uint16_t vlan; /* 0 for untagged */
    uint16_t udp_port;
    uint8_t dscp_control, dscp_trimmed, dscp_trimmed_lasthop;
};

struct ip_address {
    uint8_t size;      /* 4 or 16 */
    uint8_t bytes[16]; /* zero past the size, so that addresses compare with memcmp */
};

struct packet {
    struct ip_address source, destination;
    uint32_t flow_label; /* 0 on IPv4 */
    uint16_t source_port;
    bool ecn_marked;
    const uint8_t *bth;
    size_t length; /* from the BTH up to the iCRC; never under BTH_SIZE */
};

uint64_t get_big_endian(const uint8_t *at, int size);
void put_big_endian(uint8_t *at, int size, uint64_t value);

/* False unless the frame is a whole, undamaged MRC packet for this port. */
bool frame_parse(const struct port *port, const uint8_t *frame, size_t size, struct packet *packet);

/* Wraps `length` bytes, from a BTH on, as a reply to `request`. Returns the frame's size. */
size_t frame_build_reply(const struct port *port, const struct packet *request, const uint8_t *bth,
                         size_t length, uint8_t frame[MAX_REPLY_FRAME]);

#endif
