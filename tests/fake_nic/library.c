/* Each call becomes a line of name=value words to the driver, which answers with an errno and numbers. */
#define _GNU_SOURCE
#define BUILDING_THE_LIBRARY
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <mrc.h>
#include <mrc_ctl.h>

#undef ibv_query_port
#undef ibv_reg_mr

/* The build defines AUGUST_2025 for the headers of commit b3adcdc, and WITH_EX for the newest. */
#ifdef AUGUST_2025
#define mrc_device_attr mrc_attr
#define mrc_protocol_version mrc_version
#define PROFILE(id) id
#else
#define PROFILE(id) profile.id
#endif

struct mrc_context { int unused; };
struct mrc_cq { uint64_t id; };
struct mrc_qp { uint32_t qpn; };

static __thread FILE *driver;
static __thread char *answer, *cursor;
static __thread size_t answer_room;

static void connect_to_driver(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", getenv("FAKE_NIC"));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address))
        abort();

    /* The driver reaches registered memory through this descriptor, as a NIC would by DMA. */
    int memory = open("/proc/self/mem", O_RDWR);
    char room[CMSG_SPACE(sizeof memory)] = {0};
    struct iovec greeting = {"\n", 1};
    struct msghdr message = {.msg_iov = &greeting, .msg_iovlen = 1, .msg_control = room, .msg_controllen = sizeof room};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof memory), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &memory, sizeof memory);
    if (sendmsg(fd, &message, 0) != 1)
        abort();
    close(memory);
    driver = fdopen(fd, "r+");
}

__attribute__((format(printf, 1, 2))) static void say(const char *format, ...)
{
    if (!driver)
        connect_to_driver();
    va_list arguments;
    va_start(arguments, format);
    vfprintf(driver, format, arguments);
    va_end(arguments);
}

#define NUMBER(name, value) say(" %s=%" PRIu64, name, (uint64_t)(value))
#define MEMBER(from, member) NUMBER(#member, (from)->member)
#define REAL(from, member) say(" %s=%.9g", #member, (from)->member)

static void say_bytes(const char *name, const uint8_t *bytes, size_t count)
{
    say(" %s=x", name);
    for (size_t i = 0; i < count; i++)
        say("%02x", bytes[i]);
}

static uint64_t next(void) { return strtoull(cursor, &cursor, 10); }

/* Returns the errno, as the calls that are modelled on verbs do. */
static int ask(void)
{
    say("\n");
    fflush(driver);
    if (getline(&answer, &answer_room, driver) < 0)
        abort();
    cursor = answer;
    int number = (int)next();
    if (number == EFAULT) /* the driver's way to have the library crash */
        abort();
    return errno = number;
}

static int ask_ctl(void) { return ask() ? -1 : 0; }

/* libibverbs */

static struct ibv_device devices[2] = {{.name = "roce0"}, {.name = "mrc0"}};

struct ibv_device **ibv_get_device_list(int *count)
{
    puts("A library may print a banner."), fflush(stdout);
    struct ibv_device **list = calloc(3, sizeof *list);
    list[0] = &devices[0], list[1] = &devices[1], *count = 2;
    return list;
}

void ibv_free_device_list(struct ibv_device **list) { free(list); }
const char *ibv_get_device_name(struct ibv_device *device) { return device->name; }
int ibv_close_device(struct ibv_context *context) { return free(context), 0; }

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = calloc(1, sizeof *context);
    context->device = device;
    return context;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *compat)
{
    struct ibv_port_attr *attr = (struct ibv_port_attr *)compat;
    say("query_port port=%d", port);
    if (context->device == &devices[0] ? (ask(), errno = ENODEV) : ask())
        return errno;
    *attr = (struct ibv_port_attr){.max_mtu = IBV_MTU_4096, .active_mtu = IBV_MTU_4096, .pkey_tbl_len = 2};
    attr->state = next() ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
    attr->gid_tbl_len = 8;
    return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
    *pkey = htobe16(index ? 0xFFFF : 0x7FFF);
    return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index, struct ibv_gid_entry *entry,
                      uint32_t flags, size_t size)
{
    say("query_gid index=%u", index);
    if (ask() || size != sizeof *entry)
        return errno ? errno : EINVAL;
    entry->gid_type = next() ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
    entry->ndev_ifindex = next();
    for (int i = 0; i < 16; i++)
        entry->gid.raw[i] = next();
    return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) { return calloc(1, sizeof(struct ibv_pd)); }

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
    say("reg_mr address=%" PRIuPTR " length=%zu remote=%d", (uintptr_t)address, length, !!(access & IBV_ACCESS_REMOTE_WRITE));
    if (ask())
        return NULL;
    struct ibv_mr *mr = calloc(1, sizeof *mr);
    mr->rkey = next(), mr->lkey = next();
    return mr;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    say("dereg_mr rkey=%u", mr->rkey);
    return ask() ? errno : (free(mr), 0);
}

/* mrc.h */

#ifndef AUGUST_2025
void mrc_query_version(uint32_t *current, uint32_t *oldest, uint32_t *vendor, uint32_t *oldest_vendor)
{
    *current = MRC_API_VER(1, 0, 1), *oldest = *vendor = *oldest_vendor = 0;
}
#endif

struct mrc_context *mrc_create_context(struct ibv_context *context, struct mrc_context_attr *attr)
{
    say("create_context");
    if (ask() || attr->mrc_api_version_used != MRC_API_VER_USED)
        return errno = EINVAL, NULL;
    return calloc(1, sizeof(struct mrc_context));
}

int mrc_query_device(struct ibv_context *context, struct mrc_device_attr *attr, int *supported)
{
    say("query_device");
    if (ask())
        return -1;
    *attr = (struct mrc_device_attr){.mrc_protocol_version = 1};
    attr->wimm_attr.max_wimm = attr->wimm_attr.max_wimm_dest = next();
    attr->mpr_attr.max_mpr = next(), attr->mpr_attr.mpr_resolution = 1;
#ifndef AUGUST_2025
    attr->cap |= next() ? MRC_DEVICE_CAP_TRIM_NACK : 0;
    attr->cap |= next() ? MRC_DEVICE_CAP_DYNAMIC_MPR : 0;
    attr->cap |= next() ? MRC_DEVICE_CAP_SVC_TIME : 0;
#endif
    *supported = 1;
    return 0;
}

#ifdef WITH_EX
int mrc_query_device_ex(struct ibv_context *context, struct mrc_context *mrc, struct mrc_device_attr *attr, int *supported)
{
    return mrc_query_device(context, attr, supported);
}
#endif

struct mrc_cq *mrc_create_cq(struct mrc_context *mrc, int entries, void *own, struct mrc_comp_channel *channel, int vector)
{
    say("create_cq");
    if (ask())
        return NULL;
    struct mrc_cq *cq = malloc(sizeof *cq);
    cq->id = next();
    return cq;
}

int mrc_destroy_cq(struct mrc_cq *cq)
{
    say("destroy_cq"), NUMBER("cq", cq->id);
    return ask() ? errno : (free(cq), 0);
}

int mrc_poll_cq(struct mrc_cq *cq, int most, struct ibv_wc *wc)
{
    /* In the order of mrc_spec.device.Status. */
    static const enum ibv_wc_status statuses[] = {
        IBV_WC_SUCCESS,        IBV_WC_WR_FLUSH_ERR, IBV_WC_LOC_PROT_ERR,  IBV_WC_REM_INV_REQ_ERR,
        IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_OP_ERR,   IBV_WC_RETRY_EXC_ERR, IBV_WC_GENERAL_ERR};
    say("poll_cq most=%d", most), NUMBER("cq", cq->id);
    if (ask())
        return -1;
    int count = next();
    for (int i = 0; i < count; i++) {
        memset(&wc[i], 0xEE, sizeof wc[i]); /* most members mean nothing after an error */
        wc[i].qp_num = next(), wc[i].wr_id = next(), wc[i].status = statuses[next()];
        wc[i].wc_flags = next() ? IBV_WC_WITH_IMM : 0;
        wc[i].imm_data = htobe32(next());
    }
    return count;
}

struct mrc_qp *mrc_create_qp(struct mrc_context *mrc, struct mrc_qp_init_attr *attr)
{
    struct mrc_qp *qp = malloc(sizeof *qp);
    say("create_qp"), NUMBER("handle", (uintptr_t)qp), MEMBER(attr, cap.max_send_wr), MEMBER(attr, cap.max_recv_wr);
    NUMBER("send_cq", attr->send_cq->id), NUMBER("recv_cq", attr->recv_cq->id);
    if (ask())
        return free(qp), NULL;
    qp->qpn = next();
    return qp;
}

int mrc_get_qpn(struct mrc_qp *qp, uint32_t *qpn) { return *qpn = qp->qpn, 0; }

int mrc_destroy_qp(struct mrc_qp *qp)
{
    say("destroy_qp qpn=%u", qp->qpn);
    return ask() ? errno : (free(qp), 0);
}

/* Only what the masks select is passed on, so that the driver sees what a real one would. */
int mrc_modify_qp(struct mrc_qp *qp, struct ibv_qp_attr *v, int v_mask, struct mrc_qp_attr *m, int m_mask)
{
    const int known = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_PATH_MTU |
                      IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
    if (!(v_mask & IBV_QP_STATE) || v_mask & ~known)
        return EINVAL;
    say("modify_qp qpn=%u", qp->qpn);
    NUMBER("state", v->qp_state == IBV_QPS_INIT ? 1 : v->qp_state == IBV_QPS_RTR ? 2 : v->qp_state == IBV_QPS_RTS ? 3 : 9);
    if (v_mask & IBV_QP_PKEY_INDEX) NUMBER("p_key", v->pkey_index ? 0xFFFF : 0x7FFF);
    if (v_mask & IBV_QP_PORT) NUMBER("port", v->port_num);
    if (v_mask & IBV_QP_TIMEOUT) NUMBER("verbs_timeout", v->timeout);
    if (v_mask & IBV_QP_RETRY_CNT) NUMBER("verbs_retries", v->retry_cnt);
    if (v_mask & IBV_QP_RNR_RETRY) NUMBER("rnr_retries", v->rnr_retry);
    if (v_mask & IBV_QP_ACCESS_FLAGS) NUMBER("writable", !!(v->qp_access_flags & IBV_ACCESS_REMOTE_WRITE));
    if (v_mask & IBV_QP_PATH_MTU) NUMBER("pmtu", 256 << (v->path_mtu - IBV_MTU_256));
    if (v_mask & IBV_QP_DEST_QPN) NUMBER("peer_qpn", v->dest_qp_num);
    if (v_mask & IBV_QP_RQ_PSN) NUMBER("receive_psn", v->rq_psn);
    if (v_mask & IBV_QP_SQ_PSN) NUMBER("send_psn", v->sq_psn);
    if (v_mask & IBV_QP_AV && v->ah_attr.is_global) {
        NUMBER("sgid_index", v->ah_attr.grh.sgid_index), say_bytes("dgid", v->ah_attr.grh.dgid.raw, 16);
        NUMBER("sl", v->ah_attr.sl), NUMBER("path_port", v->ah_attr.port_num);
    }
    if (m_mask & MRC_QP_EV_PROFILE_ID) NUMBER("ev_profile_id", m->PROFILE(ev_profile_id));
    if (m_mask & MRC_QP_HINT) NUMBER("hint", 1);
    if (m_mask & MRC_QP_VENDOR_CFG) say_bytes("vendor_cfg", m->vendor_cfg, sizeof m->vendor_cfg);
    if (m_mask & MRC_QP_MPR_DEST) NUMBER("mpr", m->mpr.mpr_dest);
    if (m_mask & MRC_QP_MAX_WIMM_DEST) NUMBER("max_wimm", m->wimm.max_wimm_dest);
    if (m_mask & MRC_QP_MPR) NUMBER("peer_mpr", m->mpr.mpr);
    if (m_mask & MRC_QP_MAX_WIMM) NUMBER("peer_max_wimm", m->wimm.max_wimm);
    if (m_mask & MRC_QP_TIMEOUT) NUMBER("timeout", m->timeout);
#ifdef AUGUST_2025
    if (m_mask & MRC_QP_PROTOCOL_VERSION) NUMBER("version", m->version);
    if (m_mask & MRC_QP_DYNAMIC_MPR_DEST) NUMBER("peer_dynamic_mpr", 0);
#else
    if (m_mask & MRC_QP_CC_PROFILE_ID) NUMBER("cc_profile_id", m->profile.cc_profile_id);
    if (m_mask & MRC_QP_RETRY_CNT)
        NUMBER("linear_retries", m->retry.linear_cnt), NUMBER("exponential_retries", m->retry.exp_cnt);
    if (m_mask & MRC_QP_CAP) {
        NUMBER("peer_dynamic_mpr", !!(m->cap & MRC_QP_CAP_DYNAMIC_MPR));
        NUMBER("peer_trim_nack", !(m->cap & MRC_QP_CAP_TRIM_NACK_DEST_UNSUPPORTED));
        NUMBER("peer_service_time", !(m->cap & MRC_QP_CAP_SVC_TIME_DEST_UNSUPPORTED));
    }
#endif
    return ask();
}

int mrc_query_qp(struct mrc_qp *qp, struct ibv_qp_attr *v, int v_mask, struct mrc_qp_attr *m, int m_mask,
                 struct mrc_qp_init_attr *init)
{
    static const enum ibv_qp_state states[] = {IBV_QPS_INIT, IBV_QPS_RTS, IBV_QPS_ERR};
    say("query_qp qpn=%u", qp->qpn);
    if (!ask() && v_mask & IBV_QP_STATE)
        v->qp_state = states[next()];
    return errno;
}

int mrc_post_recv(struct mrc_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    say("post_recv qpn=%u", qp->qpn), MEMBER(wr, wr_id);
    return *bad = wr, ask_ctl();
}

int mrc_post_send(struct mrc_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    struct ibv_sge source = wr->num_sge ? wr->sg_list[0] : (struct ibv_sge){0};
    if (wr->opcode == IBV_WR_RDMA_WRITE || wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
        say("post_write qpn=%u", qp->qpn), MEMBER(wr, wr_id), MEMBER(&source, lkey), MEMBER(&source, length);
        NUMBER("local_address", source.addr), NUMBER("r_key", wr->wr.rdma.rkey);
        NUMBER("remote_address", wr->wr.rdma.remote_addr);
        if (wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
            NUMBER("immediate", be32toh(wr->imm_data));
    } else {
        say("post_other qpn=%u", qp->qpn);
        NUMBER("operation", wr->opcode == IBV_WR_RDMA_READ ? 0 : wr->opcode == IBV_WR_SEND ? 1 : 2);
    }
    return *bad = wr, ask();
}

int mrc_get_async_event(struct mrc_context *mrc, struct mrc_async_event *event)
{
    say("get_async_event");
    if (ask())
        return -1;
    event->element.qp = (struct mrc_qp *)(uintptr_t)next();
    event->event_type = IBV_EVENT_QP_FATAL;
    return 0;
}

void mrc_ack_async_event(struct mrc_async_event *event)
{
    say("ack_async_event"), ask();
}

/* mrc_ctl.h */

#ifdef AUGUST_2025

int mrc_ctl_query_device(struct ibv_context *context, struct mrc_ctl_attr *attr)
{
    say("ctl_query_device");
    if (!ask())
        *attr = (struct mrc_ctl_attr){.ev.ev_max_profiles = next()};
    return errno;
}

int mrc_ctl_query_ev_profile(struct mrc_context *mrc, uint64_t id, struct mrc_ctl_ev_profile *profile)
{
    say("query_profile kind=ev"), NUMBER("id", id);
    return ask() ? errno : next() ? 0 : EINVAL;
}

int mrc_ctl_modify_ev_profile(struct mrc_context *mrc, struct mrc_ctl_ev_profile *profile)
{
    if (profile->ev_mode != MRC_CTL_EV_MODE_AUTO)
        return EINVAL;
    say("ctl_early_profile exists=1"), NUMBER("id", profile->ev_profile_id);
    return ask();
}

int mrc_ctl_destroy_ev_profile(struct mrc_context *mrc, uint64_t id)
{
    say("ctl_early_profile exists=0"), NUMBER("id", id);
    return ask();
}

#else

void mrc_ctl_query_version(uint32_t *current, uint32_t *oldest, uint32_t *vendor, uint32_t *oldest_vendor)
{
    *current = MRC_CTL_API_VER(1, 0, 1), *oldest = *vendor = *oldest_vendor = 0;
}

int mrc_ctl_query_device(struct ibv_context *context, struct mrc_ctl_device_attr *attr)
{
    static const char *algorithms[] = {"uet-1.0-nscc", "a-vendor's-own", NULL};
    say("ctl_query_device");
    if (ask())
        return -1;
    *attr = (struct mrc_ctl_device_attr){0};
    attr->ev.ev_max_fmt_profiles = attr->ev.ev_max_profiles = attr->cc.cc_max_profiles = next();
    attr->ev.ev_count_align = next(), attr->ev.ev_max_width = next(), attr->ev.ev_op_max_entries = next();
    attr->phy_port_mask = next();
    attr->cc.algorithms = next() ? algorithms : algorithms + 1;
    attr->ev.ev_fmt_mode_mask = MRC_CTL_EV_FMT_MODE_UDP | (next() ? MRC_CTL_EV_FMT_MODE_STEV : 0);
    attr->ev.ev_fmt_mode_mask |= next() ? MRC_CTL_EV_FMT_MODE_SRV6 : 0;
    attr->ev.ev_mode_mask = MRC_CTL_EV_MODE_AUTO | (next() ? MRC_CTL_EV_MODE_EXP : 0);
    attr->ev.ev_mode_mask |= next() ? MRC_CTL_EV_MODE_GEN : 0;
    attr->opt_attr |= next() ? MRC_CTL_OPT_CAP_EV_EVENT : 0;
    attr->opt_attr |= next() ? MRC_CTL_OPT_CAP_EP_OP_EV_PROBE : 0;
    attr->opt_attr |= next() ? MRC_CTL_OPT_CAP_EV_EXPLICIT_RANGE : 0;
    return 0;
}

#ifdef WITH_EX
int mrc_ctl_query_device_ex(struct ibv_context *context, struct mrc_context *mrc, struct mrc_ctl_device_attr *attr,
                            int *supported)
{
    return *supported = 1, mrc_ctl_query_device(context, attr);
}
#endif

int mrc_ctl_query_port(struct mrc_context *mrc, uint8_t port, struct mrc_ctl_port_attr *attr, int mask)
{
    say("query_port port=%d", port);
    if (!ask() && mask & MRC_CTL_PORT_ADMIN_STATE)
        attr->port_admin_state = next() ? MRC_CTL_PORT_ADMIN_ENABLED : MRC_CTL_PORT_ADMIN_DISABLED;
    return errno ? -1 : 0;
}

int mrc_ctl_modify_port(struct mrc_context *mrc, uint8_t port, struct mrc_ctl_port_attr *attr, int mask)
{
    say("ctl_modify_port port=%d", port);
    if (mask & MRC_CTL_PORT_ADMIN_STATE) NUMBER("enabled", attr->port_admin_state == MRC_CTL_PORT_ADMIN_ENABLED);
    return ask_ctl();
}

static int query_state(const char *kind, uint64_t id, int wanted, enum mrc_ctl_profile_state *state)
{
    static const enum mrc_ctl_profile_state states[] = {MRC_CTL_PROFILE_INIT, MRC_CTL_PROFILE_OFFLINE, MRC_CTL_PROFILE_ONLINE};
    say("query_profile kind=%s", kind), NUMBER("id", id);
    if (!ask() && wanted)
        *state = states[next()];
    return errno ? -1 : 0;
}

static void start_modify(const char *kind, uint64_t id, int moves, enum mrc_ctl_profile_state state)
{
    say("ctl_modify_profile kind=%s", kind), NUMBER("id", id);
    if (moves) NUMBER("state", state == MRC_CTL_PROFILE_INIT ? 0 : state == MRC_CTL_PROFILE_OFFLINE ? 1 : 2);
}

static const char *format_name(enum mrc_ctl_ev_fmt_mode mode)
{
    return mode == MRC_CTL_EV_FMT_MODE_UDP ? "udp" : mode == MRC_CTL_EV_FMT_MODE_STEV ? "structured" : "srv6";
}

int mrc_ctl_query_ev_fmt_profile(struct mrc_context *mrc, uint64_t id, struct mrc_ctl_ev_fmt_profile_attr *attr, int mask)
{
    return query_state("format", id, mask & MRC_CTL_EV_FMT_PROFILE_STATE, &attr->profile_state);
}

int mrc_ctl_modify_ev_fmt_profile(struct mrc_context *mrc, uint64_t id, struct mrc_ctl_ev_fmt_profile_attr *attr, int mask)
{
    start_modify("format", id, mask & MRC_CTL_EV_FMT_PROFILE_STATE, attr->profile_state);
    if (mask & MRC_CTL_EV_FMT_PROFILE_MODE) say(" mode=%s", format_name(attr->ev_fmt_mode));
    if (mask & MRC_CTL_EV_FMT_PROFILE_OP && attr->ev_fmt_op.op == MRC_CTL_EV_FMT_OP_MODIFY_FIELDS)
        for (int i = 0; i < attr->ev_fmt_op.fmt_field_count; i++)
            NUMBER("widths+", attr->ev_fmt_op.fmt_fields[i].width);
    return ask_ctl();
}

int mrc_ctl_query_ev_profile(struct mrc_context *mrc, uint64_t id, struct mrc_ctl_ev_profile_attr *attr, int mask)
{
    return query_state("ev", id, mask & MRC_CTL_EV_PROFILE_STATE, &attr->cur_profile_state);
}

int mrc_ctl_modify_ev_profile(struct mrc_context *mrc, uint64_t id, struct mrc_ctl_ev_profile_attr *attr, int mask)
{
    if (mask & MRC_CTL_EV_PROFILE_EV_OP && mask & MRC_CTL_EV_PROFILE_EV_FIELDS_OP)
        return errno = EINVAL, -1;
    start_modify("ev", id, mask & MRC_CTL_EV_PROFILE_STATE, attr->profile_state);
    if (mask & MRC_CTL_EV_PROFILE_MODE)
        say(" mode=%s", attr->ev_mode == MRC_CTL_EV_MODE_AUTO ? "auto" : attr->ev_mode == MRC_CTL_EV_MODE_EXP ? "explicit" : "generated");
    if (mask & MRC_CTL_EV_PROFILE_FMT_ID) NUMBER("format", attr->ev_fmt_profile_id);
    if (mask & MRC_CTL_EV_PROFILE_COUNT) NUMBER("count", attr->ev_count);
    if (mask & MRC_CTL_EV_PROFILE_MIN_ACTIVE) NUMBER("min_active", attr->ev_min_active);
    if (mask & MRC_CTL_EV_PROFILE_EVENT_MASK)
        NUMBER("events", attr->ev_event_mask == (MRC_CTL_EV_GOOD | MRC_CTL_EV_ASSUMED_BAD));
    if (mask & MRC_CTL_EV_PROFILE_EV_FIELDS_OP && attr->ev_fields_op.op == MRC_CTL_EV_FIELDS_OP_MODIFY_FIELDS)
        for (int i = 0; i < attr->ev_fields_op.field_count; i++) {
            struct mrc_ctl_ev_field *f = &attr->ev_fields_op.fields[i];
            say(" fields+=%u,%u,%u,%u,%u", f->width, f->init_val, f->mask, f->min_val, f->max_val);
        }
    for (int i = 0; mask & MRC_CTL_EV_PROFILE_EV_OP && i < attr->ev_op.entry_count; i++) {
        struct mrc_ctl_ev_op_entry *entry = &attr->ev_op.entries[i];
        say_bytes("evs+", entry->ev.val, sizeof entry->ev.val), say(",%d", entry->ev.port);
        if (attr->ev_op.op == MRC_CTL_EV_OP_REPLACE_EV)
            say_bytes("new_evs+", entry->ev_new.val, sizeof entry->ev_new.val), say(",%d", entry->ev_new.port);
        say(" states+=%s", entry->state == MRC_CTL_EV_DENIED ? "denied" : entry->state == MRC_CTL_EV_GOOD ? "good" : "other");
    }
    return ask_ctl();
}

int mrc_ctl_query_cc_profile(struct mrc_context *mrc, uint64_t id, struct mrc_ctl_cc_profile_attr *attr, int mask)
{
    return query_state("cc", id, mask & MRC_CTL_CC_PROFILE_STATE, &attr->profile_state);
}

int mrc_ctl_modify_cc_profile(struct mrc_context *mrc, uint64_t id, struct mrc_ctl_cc_profile_attr *attr, int mask)
{
    const struct mrc_ctl_cc_nscc_cfg *config = attr->cc_config;
    start_modify("cc", id, mask & MRC_CTL_CC_PROFILE_STATE, attr->profile_state);
    if (mask & MRC_CTL_CC_PROFILE_ALGORITHM)
        say(" algorithm=%s", !attr->algorithm ? "none" : strcmp(attr->algorithm, "uet-1.0-nscc") ? "unknown" : "nscc");
    if (mask & MRC_CTL_CC_PROFILE_CONFIG) NUMBER("configured", 1);
    if (mask & MRC_CTL_CC_PROFILE_CONFIG && config) {
        MEMBER(config, base_rtt), MEMBER(config, target_delay), MEMBER(config, max_cwnd), MEMBER(config, disable_qa);
        MEMBER(config, adjust_bytes_threshold), MEMBER(config, adjust_period_threshold), MEMBER(config, qa_gate);
        REAL(config, eta), REAL(config, fi), REAL(config, fi_scale), REAL(config, gamma), REAL(config, max_md_jump);
    }
    return ask_ctl();
}

struct mrc_cq *mrc_ctl_create_ev_event_cq(struct mrc_context *mrc, int entries, void *own,
                                          struct mrc_comp_channel *channel, int vector)
{
    return calloc(1, sizeof(struct mrc_cq));
}

int mrc_ctl_poll_ev_event(struct mrc_cq *cq, int most, struct mrc_ctl_ev_event *events)
{
    say("poll_ev_event most=%d", most);
    if (ask())
        return -errno;
    int count = next();
    for (int i = 0; i < count; i++) {
        events[i] = (struct mrc_ctl_ev_event){.profile_id = next()};
        events[i].state = next() ? MRC_CTL_EV_GOOD : MRC_CTL_EV_ASSUMED_BAD;
        events[i].ev.port = next();
        for (size_t byte = 0; byte < sizeof events[i].ev.val; byte++)
            events[i].ev.val[byte] = next();
    }
    return count;
}

/* The reference keeps no responses, so every batch waits out its timeout, and any longer that the driver says. */
int mrc_ctl_ep_batch_send_wait(struct mrc_context *mrc, uint8_t dscp, enum mrc_ctl_ep_op_type type,
                               struct mrc_ctl_ep_req *requests, int count, uint32_t timeout,
                               struct mrc_ctl_ep_rsp *responses, int *answered)
{
    if (count != 1) {
        say("ctl_nothing");
        return ask() ? -1 : (errno = EINVAL, -1);
    }
    say("ctl_endpoint_request kind=%s dscp=%d", type == MRC_CTL_EP_OP_EV_PROBE ? "ev_probe" : "port_status", dscp);
    say(" format=%s", format_name(requests->ev_fmt_mode)), MEMBER(requests, req_id), NUMBER("port", requests->req_ev.port);
    say_bytes("sgid", requests->sgid.raw, 16), say_bytes("dgid", requests->dgid.raw, 16);
    say_bytes("value", requests->req_ev.val, sizeof requests->req_ev.val);
    NUMBER("mask", requests->op.port_status_update.port_status);
    if (ask())
        return -1;
    usleep(timeout / 1000 + next());
    *answered = 0;
    return errno = next(), -1;
}

#endif
