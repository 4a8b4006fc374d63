/* An MRC responder for plain RDMA writes. It knows nothing of JSON or of the tester. */
#ifndef RESPONDER_H
#define RESPONDER_H

#include "frame.h"

enum { MAX_QPS = 64, MAX_REGIONS = 256, MAX_RECEIVES = 128 };
enum { MPR_UNIT = 128, MAX_MPR = 32, MAX_WINDOW = MAX_MPR * MPR_UNIT };
enum { PSN_MASK = 0xFFFFFF, SACK_THRESHOLD = 16384 };

enum qp_state { QP_INIT, QP_READY, QP_ERROR };

struct connection {
    struct ip_address local_address, peer_address;
    uint32_t peer_qpn, first_psn, pmtu;
    uint32_t window; /* in packets */
    uint16_t p_key;
};

struct qp {
    uint32_t qpn; /* 0 while the entry is free */
    enum qp_state state;
    struct connection connection;

    /* The reliability state of Table 7-5. */
    uint32_t cack_psn, max_rcv_psn, lowest_unsacked_psn;
    uint32_t ooo_count, bytes_since_sack;
    uint64_t rcvd_bytes;
    uint8_t slots[MAX_WINDOW]; /* what is known of each PSN past cack_psn, as a ring */

    uint32_t messages_done; /* the AETH's MSN */

    /* No WriteIMM is ever accepted, so receives only wait to be flushed. */
    uint64_t receive_wr_ids[MAX_RECEIVES];
    size_t receive_count;
};

struct region {
    uint32_t r_key; /* 0 while the entry is free */
    uint64_t address, length;
    bool remote_write;
    uint8_t *bytes;
};

struct device {
    struct port port;
    struct qp qps[MAX_QPS];
    struct region regions[MAX_REGIONS];
    void (*transmit)(const uint8_t *frame, size_t size);
};

/* NULL if there is none. Looking for 0 finds a free entry. */
struct qp *find_qp(struct device *device, uint32_t qpn);
struct region *find_region(struct device *device, uint32_t r_key);

void responder_connect(struct qp *qp, const struct connection *connection);
void responder_receive(struct device *device, const uint8_t *frame, size_t size);

#endif
