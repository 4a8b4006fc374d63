/* An example device: the operations of docs/device-protocol.md, in lock step, around a responder. */
#define _POSIX_C_SOURCE 200809L /* for getline and inet_pton */

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "json.h"
#include "responder.h"

enum { MAX_FRAME = 1 << 17, MAX_READ = 256 * 1024 };

static struct device device;
static uint64_t now;
static uint32_t last_qpn = 0x100, last_r_key = 0x1000; /* never reused, so stale ones stay invalid */

/* The request being served. An operation reads all its arguments, and acts only if accepted(). */
static uint64_t request_id;
static const char *bad_argument;
static size_t items_printed;

static void require(bool condition, const char *argument) {
    if (!condition && !bad_argument) bad_argument = argument;
}

/* Starts the result, unless an argument was bad. */
static bool accepted(void) {
    if (!bad_argument) printf("{\"id\": %" PRIu64 ", \"result\": {", request_id);
    return !bad_argument;
}

static const char *separator(void) { return items_printed++ ? ", " : ""; }

static void print_hex(const uint8_t *bytes, size_t length) {
    putchar('"');
    while (length--) printf("%02x", *bytes++);
    putchar('"');
}

static uint64_t get_number(json object, const char *key, uint64_t least, uint64_t most) {
    uint64_t number = 0;
    require(json_unsigned(json_member(object, key), &number) && number >= least && number <= most, key);
    return number;
}

static void get_mac(json object, const char *key, uint8_t mac[6]) {
    char text[sizeof "aa:bb:cc:dd:ee:ff"];
    require(json_text(json_member(object, key), text, sizeof text) &&
                sscanf(text, "%2hhx:%2hhx:%2hhx:%2hhx:%2hhx:%2hhx", mac, mac + 1, mac + 2, mac + 3,
                       mac + 4, mac + 5) == 6, key);
}

static struct ip_address get_address(json object, const char *key) {
    char text[INET6_ADDRSTRLEN] = "";
    require(json_text(json_member(object, key), text, sizeof text), key);
    struct ip_address address = {.size = strchr(text, ':') ? 16 : 4};
    require(inet_pton(address.size == 4 ? AF_INET : AF_INET6, text, address.bytes) == 1, key);
    return address;
}

static struct qp *get_qp(json request) {
    struct qp *qp = find_qp(&device, get_number(request, "qpn", 1, 0xFFFFFF));
    require(qp, "qpn");
    return qp;
}

static struct region *get_region(json request) {
    struct region *region = find_region(&device, get_number(request, "r_key", 1, UINT32_MAX));
    require(region, "r_key");
    return region;
}

static void hello(json request) {
    get_number(request, "protocol", 1, 1);
    require(json_is(json_member(request, "mode"), "lock_step"), "mode");
    json offered = json_first(json_member(request, "ports")), dscp = json_member(request, "dscp");
    struct port port = {0};
    port.number = get_number(offered, "number", 1, 32);
    get_mac(offered, "mac", port.mac);
    get_mac(offered, "peer_mac", port.peer_mac);
    if (json_member(offered, "vlan")) port.vlan = get_number(offered, "vlan", 1, 4094);
    port.udp_port = get_number(request, "udp_port", 0, UINT16_MAX);
    port.dscp_control = get_number(dscp, "control", 0, 63);
    port.dscp_trimmed = get_number(dscp, "trimmed", 0, 63);
    port.dscp_trimmed_lasthop = get_number(dscp, "trimmed_lasthop", 0, 63);
    if (!accepted()) return;
    device.port = port;
    printf("\"protocol\": 1, \"mode\": \"lock_step\", \"name\": \"example C model\", \"ports\": [%d], "
           "\"capabilities\": [], \"limits\": {\"max_mpr\": %d, \"max_wimm\": 0, \"sack_threshold\": %d}",
           port.number, MAX_MPR, SACK_THRESHOLD);
}

static void create_qp(json request) {
    (void)request;
    struct qp *qp = find_qp(&device, 0);
    require(qp && last_qpn < 0xFFFFFF, "a free QP");
    if (accepted()) printf("\"qpn\": %" PRIu32, qp->qpn = ++last_qpn);
}

/* The other attributes are for a requestor, or for capabilities that this device lacks. */
static void connect_qp(json request) {
    struct qp *qp = get_qp(request);
    require(qp && qp->state == QP_INIT, "a QP in the init state");
    struct connection connection;
    connection.local_address = get_address(request, "local_address");
    connection.peer_address = get_address(request, "peer_address");
    require(connection.local_address.size == connection.peer_address.size, "peer_address");
    connection.peer_qpn = get_number(request, "peer_qpn", 0, 0xFFFFFF);
    connection.first_psn = get_number(request, "receive_psn", 0, PSN_MASK);
    connection.pmtu = get_number(request, "pmtu", 256, 4096);
    require(!(connection.pmtu & (connection.pmtu - 1)), "pmtu");
    connection.window = get_number(request, "mpr", 1, MAX_MPR) * MPR_UNIT;
    connection.p_key = get_number(request, "p_key", 0, UINT16_MAX);
    get_number(request, "max_wimm", 0, 0);
    if (accepted()) responder_connect(qp, &connection);
}

static void query_qp(json request) {
    static const char *const names[] = {[QP_INIT] = "init", [QP_READY] = "ready", [QP_ERROR] = "error"};
    struct qp *qp = get_qp(request);
    if (accepted()) printf("\"state\": \"%s\"", names[qp->state]);
}

static void destroy_qp(json request) {
    struct qp *qp = get_qp(request);
    if (accepted()) *qp = (struct qp){0};
}

static void register_memory(json request) {
    struct region region = {.length = get_number(request, "length", 1, UINT32_MAX)};
    require(json_bool(json_member(request, "remote_write"), &region.remote_write), "remote_write");
    struct region *entry = find_region(&device, 0);
    require(entry && last_r_key < UINT32_MAX, "a free region");
    if (!bad_argument) region.bytes = calloc(region.length, 1);
    require(region.bytes, "enough memory");
    if (!accepted()) return;
    region.r_key = ++last_r_key;
    region.address = (uint64_t)region.r_key << 32; /* not a pointer, so that runs repeat */
    *entry = region;
    printf("\"r_key\": %" PRIu32 ", \"address\": %" PRIu64, region.r_key, region.address);
}

static void deregister_memory(json request) {
    struct region *region = get_region(request);
    if (!accepted()) return;
    free(region->bytes);
    *region = (struct region){0};
}

static void fill_memory(json request) {
    struct region *region = get_region(request);
    int byte = get_number(request, "byte", 0, 255);
    if (accepted()) memset(region->bytes, byte, region->length);
}

static void read_memory(json request) {
    struct region *region = get_region(request);
    uint64_t offset = get_number(request, "offset", 0, UINT32_MAX);
    uint64_t length = get_number(request, "length", 0, MAX_READ);
    require(region && offset + length <= region->length, "a range inside the region");
    if (!accepted()) return;
    printf("\"data\": ");
    print_hex(region->bytes + offset, length);
}

static void post_receive(json request) {
    struct qp *qp = get_qp(request);
    uint64_t wr_id = get_number(request, "wr_id", 0, UINT64_MAX);
    require(qp && qp->receive_count < MAX_RECEIVES, "room in the receive queue");
    if (accepted()) qp->receive_wr_ids[qp->receive_count++] = wr_id;
}

static void poll_completions(json request) {
    (void)request;
    if (!accepted()) return;
    printf("\"completions\": [");
    for (struct qp *qp = device.qps; qp < device.qps + MAX_QPS; qp++) {
        if (qp->state != QP_ERROR) continue;
        for (size_t i = 0; i < qp->receive_count; i++)
            printf("%s{\"qpn\": %" PRIu32 ", \"queue\": \"receive\", \"wr_id\": %" PRIu64
                   ", \"status\": \"flushed\"}", separator(), qp->qpn, qp->receive_wr_ids[i]);
        qp->receive_count = 0;
    }
    printf("]");
}

static void print_frame(const uint8_t *frame, size_t size) {
    printf("%s{\"port\": %d, \"time\": %" PRIu64 ", \"data\": ", separator(), device.port.number, now);
    print_hex(frame, size);
    printf("}");
}

/* The responder answers in no time and has no timers, so after the arrivals nothing can happen.
 * A model with a clock would run it here, up to `until` or its first frame. */
static void step(json request) {
    static uint8_t frame[MAX_FRAME];
    size_t size;
    json frames = json_member(request, "frames");
    uint64_t until = get_number(request, "until", now, UINT64_MAX);
    require(device.port.number, "hello first");
    require(frames && *frames == '[', "frames");
    for (json item = json_first(frames); item; item = json_next(item)) {
        get_number(item, "port", device.port.number, device.port.number);
        require(json_hex(json_member(item, "data"), frame, sizeof frame, &size), "data");
    }
    if (!accepted()) return;
    printf("\"frames\": [");
    for (json item = json_first(frames); item; item = json_next(item)) {
        json_hex(json_member(item, "data"), frame, sizeof frame, &size);
        responder_receive(&device, frame, size);
    }
    if (!items_printed) now = until;
    printf("], \"now\": %" PRIu64, now);
}

static const struct operation {
    const char *name;
    void (*serve)(json request);
} operations[] = {
    {"hello", hello}, {"step", step}, {"poll", poll_completions}, {"post_receive", post_receive},
    {"create_qp", create_qp}, {"connect_qp", connect_qp},
    {"query_qp", query_qp}, {"destroy_qp", destroy_qp},
    {"register_memory", register_memory}, {"deregister_memory", deregister_memory},
    {"fill_memory", fill_memory}, {"read_memory", read_memory}, {NULL, NULL},
};

static void serve(json request) {
    bad_argument = NULL;
    items_printed = 0;
    require(request, "a line of JSON");
    request_id = get_number(request, "id", 0, UINT64_MAX);
    const struct operation *operation = operations;
    while (operation->name && !json_is(json_member(request, "op"), operation->name)) operation++;
    require(operation->name, "a known op");
    if (!bad_argument) operation->serve(request);

    if (bad_argument)
        printf("{\"id\": %" PRIu64 ", \"error\": \"missing or invalid: %s\"}\n", request_id, bad_argument);
    else
        printf("}}\n");
    fflush(stdout); /* the tester is waiting, and a pipe is not flushed by a newline */
}

int main(void) {
    char *line = NULL;
    size_t capacity = 0;
    device.transmit = print_frame;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) >= 0;)
        serve(json_parse(line, length));
    free(line);
    for (int i = 0; i < MAX_REGIONS; i++) free(device.regions[i].bytes);
    return 0;
}
