#include "layouts.h"

#define WHOLE(name, first, last) {name, first, last, 0, NUMBER}
#define BITS(name, first, last, mask) {name, first, last, mask, NUMBER}
#define SIGNED(name, first, last) {name, first, last, 0, SIGNED_NUMBER}
#define HEX(name, first, last) {name, first, last, 0, HEX_STRING}

const struct layout ETH = {14, {
    HEX("dst", 0, 5), HEX("src", 6, 11), WHOLE("ethertype", 12, 13),
}};

/* As in the vectors, a tag starts after the EtherType that announces it, and ends with the next. */
const struct layout VLAN = {4, {
    BITS("pcp", 0, 0, 0xE0), BITS("dei", 0, 0, 0x10), BITS("vid", 0, 1, 0x0FFF),
    WHOLE("ethertype", 2, 3),
}};

const struct layout IPV4 = {20, {
    BITS("version", 0, 0, 0xF0), BITS("ihl", 0, 0, 0x0F), BITS("dscp", 1, 1, 0xFC),
    BITS("ecn", 1, 1, 0x03), WHOLE("length", 2, 3), WHOLE("identification", 4, 5),
    BITS("flags", 6, 6, 0xE0), BITS("fragment_offset", 6, 7, 0x1FFF), WHOLE("ttl", 8, 8),
    WHOLE("protocol", 9, 9), WHOLE("checksum", 10, 11), HEX("src", 12, 15), HEX("dst", 16, 19),
}};

const struct layout IPV6 = {40, {
    BITS("version", 0, 0, 0xF0), BITS("dscp", 0, 1, 0x0FC0), BITS("ecn", 1, 1, 0x30),
    BITS("flow_label", 1, 3, 0x0FFFFF), WHOLE("length", 4, 5), WHOLE("next_header", 6, 6),
    WHOLE("hop_limit", 7, 7), HEX("src", 8, 23), HEX("dst", 24, 39),
}};

/* Its segments follow. */
const struct layout SRH = {8, {
    WHOLE("next_header", 0, 0), WHOLE("length", 1, 1), WHOLE("routing_type", 2, 2),
    WHOLE("segments_left", 3, 3), WHOLE("last_entry", 4, 4), WHOLE("flags", 5, 5), WHOLE("tag", 6, 7),
}};

const struct layout UDP = {8, {
    WHOLE("sport", 0, 1), WHOLE("dport", 2, 3), WHOLE("length", 4, 5), WHOLE("checksum", 6, 7),
}};

const struct layout BTH = {12, {
    WHOLE("opcode", 0, 0), BITS("se", 1, 1, 0x80), BITS("m", 1, 1, 0x40), BITS("pad", 1, 1, 0x30),
    BITS("tver", 1, 1, 0x0F), WHOLE("p_key", 2, 3), WHOLE("var_res", 4, 4), WHOLE("dqp", 5, 7),
    BITS("a", 8, 8, 0x80), BITS("rtx", 8, 8, 0x20), BITS("ts", 8, 8, 0x10), BITS("inv_res", 8, 8, 0x0F),
    WHOLE("psn", 9, 11),
}};

const struct layout METH = {4, {
    WHOLE("rqmsn", 0, 1), WHOLE("msn", 2, 3),
}};

const struct layout TSETH = {4, {
    WHOLE("tx_timestamp", 0, 1), BITS("tsr", 2, 2, 0x80), BITS("ftype", 3, 3, 0x0F),
}};

const struct layout RETH = {16, {
    HEX("va", 0, 7), WHOLE("r_key", 8, 11), WHOLE("dmalen", 12, 15),
}};

const struct layout IMMDT = {4, {
    WHOLE("value", 0, 3),
}};

const struct layout AETH = {4, {
    WHOLE("syndrome", 0, 0), WHOLE("msn", 1, 3),
}};

const struct layout SETH = {28, {
    BITS("m", 1, 1, 0x60), BITS("pr", 1, 1, 0x02), SIGNED("ack_psn_offset", 2, 3),
    WHOLE("entropy", 4, 7), WHOLE("spdcid", 8, 9), WHOLE("dpdcid", 10, 11), WHOLE("cack_psn", 13, 15),
    BITS("cc_type", 16, 16, 0xF0), BITS("cc_fl", 16, 16, 0x0F), WHOLE("mpr", 17, 17),
    SIGNED("sack_offset", 18, 19), HEX("sack_bitmap", 20, 27),
}};

const struct layout CC_STATE = {8, {
    WHOLE("tx_timestamp", 0, 1), BITS("ooo_count", 2, 3, 0x7FFF), BITS("restore_cwnd", 4, 4, 0x80),
    BITS("rcv_cwnd_pen", 4, 4, 0x7F), WHOLE("rcvd_bytes", 5, 7),
}};

const struct layout NETH = {20, {
    WHOLE("nack_reason", 2, 2), WHOLE("vendor_info", 3, 3), WHOLE("entropy", 4, 7),
    WHOLE("spdcid", 8, 9), WHOLE("dpdcid", 10, 11), WHOLE("nack_psn", 13, 15),
    BITS("cc_type", 16, 16, 0xF0), BITS("cc_fl", 16, 16, 0x0F), WHOLE("tx_timestamp", 18, 19),
}};

const struct layout PETH = {16, {
    WHOLE("vendor_info", 3, 3), WHOLE("probe_id", 4, 5), WHOLE("spdcid", 8, 9), WHOLE("dpdcid", 10, 11),
    WHOLE("tx_timestamp", 12, 13), BITS("tsr", 14, 14, 0x80), BITS("ftype", 15, 15, 0x0F),
}};

const struct layout ERTH = {16, {
    BITS("op", 1, 1, 0x03), WHOLE("vendor_info", 3, 3), WHOLE("port_status_mask", 4, 7),
    WHOLE("tx_timestamp", 12, 13), BITS("tsr", 14, 14, 0x80), BITS("ftype", 15, 15, 0x0F),
}};

const struct layout EETH = {36, {
    BITS("op", 1, 1, 0x0C), WHOLE("tx_timestamp", 28, 29),
}};
