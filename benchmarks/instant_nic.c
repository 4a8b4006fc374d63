/* For pair_load.py: the calls that a load makes, on QPs that are joined two by two and complete at once. */
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
struct cq { struct ibv_wc wc[256]; unsigned head, tail; };
struct qp { struct cq *send, *receive; uint64_t posted[256]; unsigned head, tail; };
static struct cq cqs[1024];
static struct qp qps[512];
static int cq_count, qp_count;
double copying;
static double now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec + t.tv_nsec / 1e9; }
struct ibv_device **(ibv_get_device_list)(int *count) { return 0; }
struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) { return (void *)cqs; }
struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *at, size_t length, int access) {
    static uint32_t key;
    struct ibv_mr *mr = calloc(1, sizeof *mr);
    return mr->lkey = mr->rkey = ++key, mr;
}
void *mrc_create_context(void) { return 0; }
int mrc_query_version(void) { return 0; }
void *mrc_create_cq(void) { return &cqs[cq_count++]; }
void *mrc_create_qp(void) {
    qps[qp_count].send = &cqs[cq_count - 2], qps[qp_count].receive = &cqs[cq_count - 1];
    return &qps[qp_count++];
}
int mrc_get_qpn(struct qp *qp, uint32_t *qpn) { return *qpn = qp - qps, 0; }
int mrc_post_recv(struct qp *qp, struct ibv_recv_wr *wr) { return qp->posted[qp->tail++ % 256] = wr->wr_id, 0; }
int mrc_post_send(struct qp *qp, struct ibv_send_wr *wr) {
    struct qp *peer = &qps[(qp - qps) ^ 1];
    double began = now();
    if (wr->num_sge) memcpy((void *)wr->wr.rdma.remote_addr, (void *)wr->sg_list->addr, wr->sg_list->length);
    copying += now() - began;
    qp->send->wc[qp->send->tail++ % 256] = (struct ibv_wc){.wr_id = wr->wr_id};
    if (wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
        peer->receive->wc[peer->receive->tail++ % 256] = (struct ibv_wc){
            .wr_id = peer->posted[peer->head++ % 256], .imm_data = wr->imm_data, .wc_flags = IBV_WC_WITH_IMM};
    return 0;
}
int mrc_poll_cq(struct cq *cq, int most, struct ibv_wc *wc) {
    int n = 0;
    while (n < most && cq->head != cq->tail) wc[n++] = cq->wc[cq->head++ % 256];
    return n;
}
