#include "responder.h"

#include <string.h>

/* Table 6-2. */
enum {
    WRITE_FIRST = 0xC6, WRITE_MIDDLE = 0xC7, WRITE_LAST = 0xC8, WRITE_LAST_IMMEDIATE = 0xC9,
    WRITE_ONLY = 0xCA, WRITE_ONLY_IMMEDIATE = 0xCB, TRANSPORT_ACK = 0xD1,
    ENDPOINT_REQUEST = 0xD8, ENDPOINT_RESPONSE = 0xD9, SACK = 0xDC, NACK = 0xDD, PROBE = 0xDE,
};
enum { METH_SIZE = 4, TSETH_SIZE = 4, RETH_SIZE = 16, IMMDT_SIZE = 4, AETH_SIZE = 4 };
enum { PETH_SIZE = 16, SETH_SIZE = 28, CC_STATE_SIZE = 8 };
enum { BTH_ACK_REQUEST = 0x80, BTH_RETRANSMIT = 0x20, BTH_TIMESTAMP = 0x10 }; /* in byte 8 */
enum { SETH_SKIP_ONCE = 0x20, SETH_PROBE_RESPONSE = 0x02 };                   /* in byte 1 */
enum { SLOT_RECEIVED = 1, SLOT_ENDS_MESSAGE = 2, SLOT_ACK_REQUEST = 4 };
enum { BITMAP_BITS = 64, MIN_ACK_PACKET_SIZE = 1024, NOMINAL_HEADER_SIZE = 40 };

/* An ACK's credit field is all ones, because MRC has no credits (§6.4). */
enum syndrome { ACK = 0x1F, NAK_INVALID_REQUEST = 0x61, NAK_REMOTE_ACCESS = 0x62 };

struct request {
    struct packet packet;
    uint8_t opcode, flags;
    uint32_t psn;
    uint16_t timestamp, probe_id; /* 0 if the request has none */
    uint64_t address;
    uint32_t r_key, message_length;
    const uint8_t *payload;
    size_t payload_length, pad;
};

struct qp *find_qp(struct device *device, uint32_t qpn) {
    for (struct qp *qp = device->qps; qp < device->qps + MAX_QPS; qp++)
        if (qp->qpn == qpn) return qp;
    return NULL;
}

struct region *find_region(struct device *device, uint32_t r_key) {
    for (struct region *region = device->regions; region < device->regions + MAX_REGIONS; region++)
        if (region->r_key == r_key) return region;
    return NULL;
}

/* How far `psn` is ahead of `origin`, or behind it if negative. PSNs wrap at 24 bits (§7.5). */
static int32_t psn_distance(uint32_t psn, uint32_t origin) {
    return (int32_t)((psn - origin + 0x800000) & PSN_MASK) - 0x800000;
}

static uint32_t psn_add(uint32_t psn, int32_t count) { return (psn + count) & PSN_MASK; }
static uint32_t psn_max(uint32_t a, uint32_t b) { return psn_distance(a, b) > 0 ? a : b; }

static bool was_received(const struct qp *qp, uint32_t psn) {
    int32_t ahead = psn_distance(psn, qp->cack_psn);
    return ahead <= 0 || (ahead <= MAX_WINDOW && qp->slots[psn % MAX_WINDOW]);
}

void responder_connect(struct qp *qp, const struct connection *connection) {
    qp->connection = *connection;
    qp->cack_psn = qp->max_rcv_psn = qp->lowest_unsacked_psn = psn_add(connection->first_psn, -1);
    qp->state = QP_READY;
}

/* Fills in the BTH at the start of `bth`, and sends. Table 7-6 gives its QPN and PSN. */
static void send_reply(struct device *device, const struct qp *qp, const struct request *request,
                       uint8_t *bth, size_t length) {
    put_big_endian(bth + 2, 2, qp->connection.p_key);
    put_big_endian(bth + 5, 3, qp->connection.peer_qpn);
    put_big_endian(bth + 9, 3, qp->cack_psn);
    uint8_t frame[MAX_REPLY_FRAME];
    device->transmit(frame, frame_build_reply(&device->port, &request->packet, bth, length, frame));
}

static void send_transport_ack(struct device *device, const struct qp *qp,
                               const struct request *request, enum syndrome syndrome) {
    uint8_t bth[BTH_SIZE + AETH_SIZE] = {TRANSPORT_ACK}, *aeth = bth + BTH_SIZE;
    aeth[0] = syndrome;
    put_big_endian(aeth + 1, 3, qp->messages_done);
    send_reply(device, qp, request, bth, sizeof bth);
}

/* A bitmap covers only 64 PSNs, so successive ones sweep up from the oldest news (§7.5.2.2). */
static uint32_t take_sack_base(struct qp *qp) {
    uint32_t base = qp->lowest_unsacked_psn;
    if (psn_distance(qp->max_rcv_psn, base) <= BITMAP_BITS)
        base = psn_max(psn_add(qp->max_rcv_psn, -BITMAP_BITS), qp->cack_psn);
    qp->lowest_unsacked_psn = psn_add(base, BITMAP_BITS);
    return base;
}

/* Tables 7-13 and 7-15. The mpr field stays 0, as it must without dynamic MPR (§7.5.4). */
static void send_sack(struct device *device, struct qp *qp, const struct request *request) {
    uint8_t bth[BTH_SIZE + SETH_SIZE + CC_STATE_SIZE] = {SACK};
    uint8_t *seth = bth + BTH_SIZE, *cc_state = seth + SETH_SIZE;
    bool is_probe = request->opcode == PROBE;
    uint32_t base = take_sack_base(qp);
    uint64_t bitmap = 0;
    for (int bit = 0; bit < BITMAP_BITS; bit++)
        bitmap |= (uint64_t)was_received(qp, psn_add(base, bit)) << bit;

    bth[8] = request->flags & BTH_RETRANSMIT;
    seth[1] = (request->packet.ecn_marked ? SETH_SKIP_ONCE : 0) | (is_probe ? SETH_PROBE_RESPONSE : 0);
    put_big_endian(seth + 2, 2, is_probe ? request->probe_id : psn_distance(request->psn, qp->cack_psn));
    put_big_endian(seth + 4, 2, request->packet.flow_label); /* the entropy, laid out as in §9.1 */
    put_big_endian(seth + 6, 2, request->packet.source_port);
    put_big_endian(seth + 8, 2, qp->connection.peer_qpn);
    put_big_endian(seth + 10, 2, qp->qpn);
    put_big_endian(seth + 13, 3, qp->cack_psn);
    put_big_endian(seth + 18, 2, psn_distance(base, qp->cack_psn));
    put_big_endian(seth + 20, 8, bitmap);
    put_big_endian(cc_state, 2, request->timestamp);
    put_big_endian(cc_state + 2, 2, qp->ooo_count);
    put_big_endian(cc_state + 5, 3, (qp->rcvd_bytes + 255) / 256);
    qp->bytes_since_sack = 0;
    send_reply(device, qp, request, bth, sizeof bth);
}

/* Reads what follows the BTH. False if the packet is too short for its opcode. */
static bool parse_headers(struct request *request) {
    const uint8_t *bth = request->packet.bth, *after_bth = bth + BTH_SIZE;
    size_t available = request->packet.length - BTH_SIZE;
    if (request->opcode == PROBE) {
        if (available < PETH_SIZE) return false;
        request->probe_id = get_big_endian(after_bth + 4, 2);
        if ((after_bth[15] & 0x0F) == 1) request->timestamp = get_big_endian(after_bth + 12, 2);
    } else if (request->opcode >= WRITE_FIRST && request->opcode <= WRITE_ONLY_IMMEDIATE) {
        bool has_tseth = request->flags & BTH_TIMESTAMP;
        bool has_immdt = request->opcode == WRITE_LAST_IMMEDIATE || request->opcode == WRITE_ONLY_IMMEDIATE;
        size_t reth_offset = METH_SIZE + (has_tseth ? TSETH_SIZE : 0);
        size_t payload_offset = reth_offset + RETH_SIZE + (has_immdt ? IMMDT_SIZE : 0);
        request->pad = bth[1] >> 4 & 3;
        if (available < payload_offset + request->pad) return false;
        if (has_tseth) request->timestamp = get_big_endian(after_bth + METH_SIZE, 2);
        request->address = get_big_endian(after_bth + reth_offset, 8);
        request->r_key = get_big_endian(after_bth + reth_offset + 8, 4);
        request->message_length = get_big_endian(after_bth + reth_offset + 12, 4);
        request->payload = after_bth + payload_offset;
        request->payload_length = available - payload_offset - request->pad;
    }
    return true;
}

/* Table 6-14: a payload must suit its opcode, and the message length in its own RETH. */
static bool is_valid_write(const struct request *request, uint32_t pmtu) {
    size_t length = request->payload_length, total = request->message_length;
    if ((length + request->pad) % 4) return false;
    switch (request->opcode) {
    case WRITE_ONLY: return length <= pmtu && length == total;
    case WRITE_FIRST: return length == pmtu && total > pmtu;
    case WRITE_MIDDLE: return length == pmtu && total > 2 * pmtu;
    case WRITE_LAST: return total > pmtu && length == (total - 1) % pmtu + 1;
    default: return false; /* unsupported, or a WriteIMM over this device's limit of 0 (Table 6-15) */
    }
}

/* Every packet has its own address, so it is checked and placed in any order (§6.2.2.2, §6.3.2). */
static enum syndrome place_payload(struct device *device, const struct qp *qp,
                                   const struct request *request) {
    if (!is_valid_write(request, qp->connection.pmtu)) return NAK_INVALID_REQUEST;
    if (!request->payload_length) return ACK; /* as in RC, an empty write needs no key */
    struct region *region = find_region(device, request->r_key);
    if (!region || !region->remote_write) return NAK_REMOTE_ACCESS;
    uint64_t offset = request->address - region->address; /* huge for an address below the region */
    if (offset > region->length || request->payload_length > region->length - offset)
        return NAK_REMOTE_ACCESS;
    memcpy(region->bytes + offset, request->payload, request->payload_length);
    return ACK;
}

/* Marks a new packet, and moves cack_psn up to the next hole. Returns the flags that it passed. */
static uint8_t record_arrival(struct qp *qp, const struct request *request) {
    bool ends_message = request->opcode == WRITE_LAST || request->opcode == WRITE_ONLY;
    qp->slots[request->psn % MAX_WINDOW] = SLOT_RECEIVED | (ends_message ? SLOT_ENDS_MESSAGE : 0) |
                                           (request->flags & BTH_ACK_REQUEST ? SLOT_ACK_REQUEST : 0);
    qp->ooo_count++;
    qp->max_rcv_psn = psn_max(qp->max_rcv_psn, request->psn);
    qp->rcvd_bytes += NOMINAL_HEADER_SIZE + UDP_SIZE + request->packet.length + ICRC_SIZE; /* §8.3.1 */
    qp->bytes_since_sack += request->payload_length > MIN_ACK_PACKET_SIZE ? request->payload_length
                                                                          : MIN_ACK_PACKET_SIZE;
    uint8_t passed = 0, *slot;
    while (*(slot = &qp->slots[(qp->cack_psn + 1) % MAX_WINDOW])) {
        if (*slot & SLOT_ENDS_MESSAGE) qp->messages_done++;
        passed |= *slot;
        *slot = 0;
        qp->ooo_count--;
        qp->cack_psn = psn_add(qp->cack_psn, 1);
    }
    qp->lowest_unsacked_psn = psn_max(qp->lowest_unsacked_psn, qp->cack_psn);
    return passed;
}

static void receive_new(struct device *device, struct qp *qp, const struct request *request) {
    enum syndrome syndrome = place_payload(device, qp, request);
    if (syndrome != ACK) { /* both NAKs end the connection, as in RC (§6.3.5) */
        send_transport_ack(device, qp, request, syndrome);
        qp->state = QP_ERROR;
        return;
    }
    /* An ack request that overtook other packets is answered again once they are in (§7.5.2). */
    uint8_t passed = record_arrival(qp, request);
    if (request->flags & (BTH_ACK_REQUEST | BTH_RETRANSMIT) || passed & SLOT_ACK_REQUEST ||
        request->packet.ecn_marked || qp->bytes_since_sack > SACK_THRESHOLD)
        send_sack(device, qp, request);
    else if (!passed && psn_distance(request->psn, qp->lowest_unsacked_psn) < 0)
        qp->lowest_unsacked_psn = request->psn; /* so that the next bitmap reports it */

    /* A SACK only says what arrived. The requestor needs this to complete its work (§7.2.1). */
    if (passed & (SLOT_ENDS_MESSAGE | SLOT_ACK_REQUEST)) send_transport_ack(device, qp, request, ACK);
}

/* A duplicate hints that an answer was lost, so answer again, but place nothing (§6.3.1). */
static void receive_duplicate(struct device *device, struct qp *qp, const struct request *request) {
    /* An older PSN would wrap ack_psn_offset, and so acknowledge some other packet. */
    if (psn_distance(request->psn, qp->cack_psn) >= INT16_MIN) send_sack(device, qp, request);
    send_transport_ack(device, qp, request, ACK);
}

/* Reserved MRC opcodes count, since they earn a NAK. Responses and endpoint operations do not. */
static bool is_qp_request(uint8_t opcode) {
    return opcode >> 5 == 6 && opcode != TRANSPORT_ACK && opcode != SACK && opcode != NACK &&
           opcode != ENDPOINT_REQUEST && opcode != ENDPOINT_RESPONSE;
}

/* RC's header checks (§6.3.1). P_Keys must name one partition, with a full member at either end. */
static bool belongs_to(const struct connection *connection, const struct packet *packet) {
    unsigned version = packet->bth[1] & 0x0F;
    unsigned ours = connection->p_key, theirs = get_big_endian(packet->bth + 2, 2);
    return version == 0 && ours & 0x7FFF && !((ours ^ theirs) & 0x7FFF) && (ours | theirs) & 0x8000 &&
           !memcmp(&packet->source, &connection->peer_address, sizeof packet->source) &&
           !memcmp(&packet->destination, &connection->local_address, sizeof packet->destination);
}

void responder_receive(struct device *device, const uint8_t *frame, size_t size) {
    struct request request = {0};
    if (!frame_parse(&device->port, frame, size, &request.packet)) return;
    const uint8_t *bth = request.packet.bth;
    request.opcode = bth[0];
    request.flags = bth[8];
    request.psn = get_big_endian(bth + 9, 3);
    struct qp *qp = find_qp(device, get_big_endian(bth + 5, 3));
    if (!qp || qp->state != QP_READY || !belongs_to(&qp->connection, &request.packet)) return;
    if (!is_qp_request(request.opcode) || !parse_headers(&request)) return;

    uint32_t expected_psn = psn_add(qp->cack_psn, 1);
    if (request.opcode == PROBE) /* its PSN means nothing (§7.4.6) */
        send_sack(device, qp, &request);
    else if (psn_distance(request.psn, expected_psn) >= (int32_t)qp->connection.window)
        return; /* past the window, or over 2^23 behind it: dropped in silence (§6.3.1) */
    else if (was_received(qp, request.psn))
        receive_duplicate(device, qp, &request);
    else
        receive_new(device, qp, &request);
}
