#include "frame.h"

#include <string.h>

enum { ETHERTYPE_IPV4 = 0x0800, ETHERTYPE_VLAN = 0x8100, ETHERTYPE_IPV6 = 0x86DD };
enum { ETHERNET_SIZE = 14, VLAN_SIZE = 4, IPV4_SIZE = 20, IPV6_SIZE = 40 };
enum { PROTOCOL_UDP = 17, HOP_LIMIT = 64, DONT_FRAGMENT = 0x4000, ECN_CONGESTED = 3 };

uint64_t get_big_endian(const uint8_t *at, int size) {
    uint64_t value = 0;
    while (size--) value = value << 8 | *at++;
    return value;
}

void put_big_endian(uint8_t *at, int size, uint64_t value) {
    for (; size--; value >>= 8) at[size] = value & 0xFF;
}

/* Zero over a header whose checksum is already right. */
static uint16_t ipv4_checksum(const uint8_t *ip) {
    uint32_t sum = 0;
    for (int i = 0; i < IPV4_SIZE; i += 2) sum += get_big_endian(ip + i, 2);
    while (sum >> 16) sum = (sum & 0xFFFF) + (sum >> 16);
    return ~sum & 0xFFFF;
}

static uint32_t crc32_add(uint32_t crc, uint8_t byte) {
    crc ^= byte;
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
    return crc;
}

/* RoCEv2's iCRC (§6.2.2.1). Bits that the network may rewrite count as ones. */
static void compute_icrc(const uint8_t *ip, size_t ip_size, size_t size, uint8_t icrc[ICRC_SIZE]) {
    static const uint8_t ipv4_mask[IPV4_SIZE] = {[1] = 0xFF, [8] = 0xFF, [10] = 0xFF, 0xFF};
    static const uint8_t ipv6_mask[IPV6_SIZE] = {0x0F, 0xFF, 0xFF, 0xFF, [7] = 0xFF};
    static const uint8_t udp_bth_mask[UDP_SIZE + BTH_SIZE] = {[6] = 0xFF, 0xFF, [12] = 0xFF};
    uint8_t mask[IPV6_SIZE + sizeof udp_bth_mask] = {0};
    memcpy(mask, ip_size == IPV4_SIZE ? ipv4_mask : ipv6_mask, ip_size);
    memcpy(mask + ip_size, udp_bth_mask, sizeof udp_bth_mask);

    uint32_t crc = 0xFFFFFFFF;
    for (int i = 0; i < 8; i++) crc = crc32_add(crc, 0xFF); /* in place of InfiniBand's LRH */
    for (size_t i = 0; i < size; i++) crc = crc32_add(crc, ip[i] | (i < sizeof mask ? mask[i] : 0));
    for (int i = 0; i < ICRC_SIZE; i++) icrc[i] = ~crc >> 8 * i & 0xFF; /* low byte first */
}

static struct ip_address get_address(const uint8_t *at, uint8_t size) {
    struct ip_address address = {.size = size};
    memcpy(address.bytes, at, size);
    return address;
}

bool frame_parse(const struct port *port, const uint8_t *frame, size_t size, struct packet *packet) {
    if (size < ETHERNET_SIZE + VLAN_SIZE || memcmp(frame, port->mac, 6)) return false;
    bool tagged = get_big_endian(frame + 12, 2) == ETHERTYPE_VLAN;
    if ((tagged ? get_big_endian(frame + 14, 2) & 0xFFF : 0) != port->vlan) return false;
    const uint8_t *ip = frame + ETHERNET_SIZE + (tagged ? VLAN_SIZE : 0);
    size_t available = frame + size - ip, ip_size, ip_length;
    unsigned ethertype = get_big_endian(ip - 2, 2), traffic_class;

    if (ethertype == ETHERTYPE_IPV4 && available >= IPV4_SIZE) {
        bool has_no_options = ip[0] == 0x45, is_fragment = get_big_endian(ip + 6, 2) & 0x3FFF;
        if (!has_no_options || is_fragment || ip[9] != PROTOCOL_UDP || ipv4_checksum(ip)) return false;
        ip_size = IPV4_SIZE;
        ip_length = get_big_endian(ip + 2, 2);
        traffic_class = ip[1];
        packet->flow_label = 0;
        packet->source = get_address(ip + 12, 4);
        packet->destination = get_address(ip + 16, 4);
    } else if (ethertype == ETHERTYPE_IPV6 && available >= IPV6_SIZE) {
        if (ip[0] >> 4 != 6 || ip[6] != PROTOCOL_UDP) return false;
        ip_size = IPV6_SIZE;
        ip_length = IPV6_SIZE + get_big_endian(ip + 4, 2);
        traffic_class = get_big_endian(ip, 2) >> 4 & 0xFF;
        packet->flow_label = get_big_endian(ip, 4) & 0xFFFFF;
        packet->source = get_address(ip + 8, 16);
        packet->destination = get_address(ip + 24, 16);
    } else {
        return false;
    }

    /* Only the DSCP shows a trim: a small packet can be trimmed and still be whole. It must not
     * be placed, and without trim NACKs no answer is owed (§7.5.3). */
    unsigned dscp = traffic_class >> 2;
    if (dscp == port->dscp_trimmed || dscp == port->dscp_trimmed_lasthop) return false;

    /* The IP length finds the iCRC, since Ethernet may have padded the frame. */
    if (ip_length > available || ip_length < ip_size + UDP_SIZE + BTH_SIZE + ICRC_SIZE) return false;
    const uint8_t *udp = ip + ip_size;
    if (get_big_endian(udp + 2, 2) != port->udp_port) return false;
    if (get_big_endian(udp + 4, 2) != ip_length - ip_size) return false;
    packet->source_port = get_big_endian(udp, 2);
    packet->ecn_marked = (traffic_class & 3) == ECN_CONGESTED;
    packet->bth = udp + UDP_SIZE;
    packet->length = ip_length - ip_size - UDP_SIZE - ICRC_SIZE;

    uint8_t icrc[ICRC_SIZE];
    compute_icrc(ip, ip_size, ip_length - ICRC_SIZE, icrc);
    return !memcmp(icrc, packet->bth + packet->length, ICRC_SIZE);
}

/* The reply's own entropy is free (§7.5.2.1), so it borrows the request's. */
size_t frame_build_reply(const struct port *port, const struct packet *request, const uint8_t *bth,
                         size_t length, uint8_t frame[MAX_REPLY_FRAME]) {
    size_t address_size = request->source.size, ip_size = address_size == 4 ? IPV4_SIZE : IPV6_SIZE;
    size_t udp_length = UDP_SIZE + length + ICRC_SIZE;
    uint8_t *ip = frame + ETHERNET_SIZE + (port->vlan ? VLAN_SIZE : 0), *udp = ip + ip_size;

    memset(frame, 0, MAX_REPLY_FRAME);
    memcpy(frame, port->peer_mac, 6);
    memcpy(frame + 6, port->mac, 6);
    if (port->vlan) put_big_endian(frame + 12, 4, (uint32_t)ETHERTYPE_VLAN << 16 | port->vlan);

    /* Both IP headers end with the source and the destination. */
    memcpy(udp - 2 * address_size, request->destination.bytes, address_size);
    memcpy(udp - address_size, request->source.bytes, address_size);
    if (ip_size == IPV4_SIZE) {
        put_big_endian(ip - 2, 2, ETHERTYPE_IPV4);
        ip[0] = 0x45;
        ip[1] = port->dscp_control << 2;
        put_big_endian(ip + 2, 2, IPV4_SIZE + udp_length);
        put_big_endian(ip + 6, 2, DONT_FRAGMENT);
        ip[8] = HOP_LIMIT;
        ip[9] = PROTOCOL_UDP;
        put_big_endian(ip + 10, 2, ipv4_checksum(ip));
    } else {
        put_big_endian(ip - 2, 2, ETHERTYPE_IPV6);
        put_big_endian(ip, 4, 6 << 28 | port->dscp_control << 22 | request->flow_label);
        put_big_endian(ip + 4, 2, udp_length);
        ip[6] = PROTOCOL_UDP;
        ip[7] = HOP_LIMIT;
    }

    put_big_endian(udp, 2, request->source_port);
    put_big_endian(udp + 2, 2, port->udp_port);
    put_big_endian(udp + 4, 2, udp_length); /* the checksum stays zero, on IPv6 too (§7.5.5.2) */
    memcpy(udp + UDP_SIZE, bth, length);
    compute_icrc(ip, ip_size, ip_size + UDP_SIZE + length, udp + UDP_SIZE + length);
    return udp + udp_length - frame;
}
