/* The C side of mrc_pkg.sv: the socket, and the JSON of the device protocol. It knows nothing of the design. */
#define _POSIX_C_SOURCE 200809L /* for getline, open_memstream and inet_pton */

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "json.h"

enum { MAX_BYTES = 256 * 1024, MAX_TEXT = 256 };

static FILE *requests, *replies, *result;
static char *line, *result_text;
static size_t line_capacity, result_size, byte_count;
static json request, next_frame;
static uint8_t bytes[MAX_BYTES]; /* SystemVerilog reads and writes these one at a time. */
static char refusal[MAX_TEXT];

/* Returns 0 if MRC_SOCKET names no socket that listens. */
int mrc_connect(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = getenv("MRC_SOCKET");
    if (!path) return 0;
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int descriptor = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(descriptor, (struct sockaddr *)&address, sizeof address)) return 0;
    requests = fdopen(descriptor, "r");
    replies = fdopen(descriptor, "w");
    return requests && replies;
}

/* Waits for a request, while the simulation stands still. Returns 0 once the tester has hung up. */
int mrc_next_request(void) {
    ssize_t length = getline(&line, &line_capacity, requests);
    if (length < 0 || !(request = json_parse(line, length))) return 0;
    next_frame = json_first(json_member(request, "frames"));
    result = open_memstream(&result_text, &result_size);
    refusal[0] = '\0';
    return result != NULL;
}

/* The first cause stands. */
void mrc_refuse(const char *why) {
    if (!refusal[0]) snprintf(refusal, sizeof refusal, "%s", why);
}

/* A path is keys and list positions with dots between them, such as "ports.0.mac". */
static json find(const char *path) {
    char copy[MAX_TEXT], *rest;
    json value = request;
    snprintf(copy, sizeof copy, "%s", path);
    for (char *key = strtok_r(copy, ".", &rest); key && value; key = strtok_r(NULL, ".", &rest)) {
        if (*value != '[') {
            value = json_member(value, key);
            continue;
        }
        value = json_first(value);
        for (int skipped = atoi(key); skipped > 0; skipped--) value = json_next(value);
    }
    return value;
}

static void require(bool condition, const char *kind, const char *path) {
    char why[MAX_TEXT];
    snprintf(why, sizeof why, "the request has no %s at %s", kind, path);
    if (!condition) mrc_refuse(why);
}

int mrc_has(const char *path) { return find(path) != NULL; }

unsigned long long mrc_number(const char *path) {
    uint64_t number = 0;
    bool truth;
    if (json_bool(find(path), &truth)) return truth;
    require(json_unsigned(find(path), &number), "number", path);
    return number;
}

const char *mrc_text(const char *path) {
    static char text[MAX_TEXT];
    text[0] = '\0';
    require(json_text(find(path), text, sizeof text), "text", path);
    return text;
}

/* These three fill `bytes`. The first two return how many there are. */
int mrc_take_bytes(const char *path) {
    byte_count = 0;
    require(json_hex(find(path), bytes, sizeof bytes, &byte_count), "bytes", path);
    return byte_count;
}

int mrc_take_address(const char *path) {
    const char *text = mrc_text(path);
    if (inet_pton(AF_INET, text, bytes) == 1) return byte_count = 4;
    if (inet_pton(AF_INET6, text, bytes) == 1) return byte_count = 16;
    int found = sscanf(text, "%2hhx:%2hhx:%2hhx:%2hhx:%2hhx:%2hhx", bytes, bytes + 1, bytes + 2, bytes + 3,
                       bytes + 4, bytes + 5);
    require(found == 6, "address", path);
    return byte_count = 6;
}

/* Returns the port of the step's next frame, or 0 if there is none. */
int mrc_take_frame(void) {
    uint64_t port = 0;
    json_unsigned(json_member(next_frame, "port"), &port);
    json_hex(json_member(next_frame, "data"), bytes, sizeof bytes, &byte_count);
    next_frame = json_next(next_frame);
    return port;
}

int mrc_byte_count(void) { return byte_count; }

unsigned char mrc_byte(int index) { return index >= 0 && index < MAX_BYTES ? bytes[index] : 0; }

/* These two add to the members of the result. */
void mrc_put_json(const char *text) { fputs(text, result); }

void mrc_put_hex(unsigned char value) { fprintf(result, "%02x", value); }

void mrc_reply(unsigned long long now, int fatal) {
    fclose(result);
    fprintf(replies, "{\"id\": %llu, ", mrc_number("id"));
    if (refusal[0]) {
        fputs("\"error\": \"", replies);
        for (char *at = refusal; *at; at++) fprintf(replies, "\\u%04x", (unsigned char)*at);
        fprintf(replies, "\", \"fatal\": %s}\n", fatal ? "true" : "false");
    } else {
        fprintf(replies, "\"result\": {\"now\": %llu%s}}\n", now, result_text);
    }
    fflush(replies);
    free(result_text);
}
