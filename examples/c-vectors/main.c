/* Checks the golden vectors' frames against a parser that was written from the docs alone.
 * Exit status: 0 if all are confirmed, 1 for a mismatch or an empty file, 2 for unreadable input. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "input.h"
#include "parse.h"

enum { MAX_NAME = 128 };

static char id[MAX_NAME]; /* of the vector in hand */
static size_t mismatches;

/* The group is the object that holds the key, or NULL for the vector itself. */
static void mismatch(const char *group, const char *key, const char *format, ...) {
    printf("%s: %s%s%s: ", id, group ? group : "", group ? "." : "", key);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    mismatches++;
}

static void expect_number(json object, const char *group, const char *key, int64_t found) {
    int64_t said;
    if (!json_signed(json_member(object, key), &said))
        mismatch(group, key, "found %" PRId64 ", but the vector has no integer", found);
    else if (said != found)
        mismatch(group, key, "found %" PRId64 ", but the vector says %" PRId64, found, said);
}

static void expect_bytes(json object, const char *group, const char *key, const uint8_t *found, size_t length) {
    uint8_t said[ICRC_PREFIX + MAX_FRAME];
    size_t said_length, at = 0;
    if (!json_hex(json_member(object, key), said, sizeof said, &said_length)) {
        mismatch(group, key, "the vector has no hex");
    } else if (said_length != length) {
        mismatch(group, key, "found %zu bytes, but the vector has %zu", length, said_length);
    } else if (memcmp(said, found, length)) {
        while (said[at] == found[at]) at++;
        mismatch(group, key, "found %02x in byte %zu, but the vector says %02x", found[at], at, said[at]);
    }
}

/* The names end with NULL. */
static void expect_no_others(json object, const char *group, const char *const *names) {
    for (json key = first_key(object); key; key = next_key(key)) {
        const char *const *name = names;
        while (*name && !json_is(key, *name)) name++;
        char text[MAX_NAME] = "?";
        json_text(key, text, sizeof text);
        if (!*name) mismatch(group, text, "it is in the vector, but not in the frame");
    }
}

static void check_header(json said, const struct frame *frame, const struct header *header) {
    const uint8_t *bytes = frame->bytes + header->offset;
    const char *names[MAX_FIELDS + 2] = {0}, **name = names;
    for (const struct field *field = header->layout->fields; field->name; field++) {
        *name++ = field->name;
        if (field->form == HEX_STRING)
            expect_bytes(said, header->name, field->name, bytes + field->first, field->last - field->first + 1);
        else
            expect_number(said, header->name, field->name, field_value(frame, header, field));
    }
    if (header->layout == &SRH) {
        *name = "segments";
        expect_bytes(said, header->name, *name, bytes + SRH.size, header->size - SRH.size);
    }
    expect_no_others(said, header->name, names);
}

static void check_headers(json vector, const struct frame *frame) {
    json fields = json_member(vector, "fields"), offsets = json_member(vector, "offsets");
    const char *names[MAX_HEADERS + 3] = {0}, **name = names;
    for (const struct header *header = frame->headers; header < frame->headers + frame->count; header++) {
        *name++ = header->name;
        json said = json_member(fields, header->name);
        if (said)
            check_header(said, frame, header);
        else
            mismatch("fields", header->name, "it is in the frame, but not in the vector");
        expect_number(offsets, "offsets", header->name, header->offset);
    }
    expect_no_others(fields, "fields", names);

    expect_number(offsets, "offsets", *name++ = "payload", frame->payload);
    if (!frame->trimmed) expect_number(offsets, "offsets", *name = "icrc", frame->end);
    expect_no_others(offsets, "offsets", names);
}

/* Parses the vector's bytes as far as the BTH, having compared them with the pcap's next record. */
static bool read_frame(json vector, struct file *pcap, struct frame *frame) {
    static uint8_t bytes[MAX_FRAME];
    size_t length, recorded;
    const uint8_t *record = next_record(pcap, &recorded);
    if (record)
        expect_bytes(vector, pcap->name, "bytes", record, recorded);
    else
        mismatch(NULL, pcap->name, "it ends before this frame");

    const char *fault = "they are not hex, or too many";
    if (json_hex(json_member(vector, "bytes"), bytes, sizeof bytes, &length))
        fault = parse_to_bth(frame, bytes, length);
    if (fault) mismatch(NULL, "bytes", "%s", fault);
    return !fault;
}

static bool icrc_is_right(const struct frame *frame) {
    uint8_t masked[ICRC_PREFIX + MAX_FRAME], icrc[ICRC_SIZE];
    return compute_icrc(frame->bytes + frame->ip, frame->end - frame->ip, masked, icrc) &&
           !memcmp(icrc, frame->bytes + frame->end, ICRC_SIZE);
}

static void check_frame(json vector, struct file *pcap) {
    struct frame frame;
    if (!read_frame(vector, pcap, &frame)) return;
    const char *fault = parse_after_bth(&frame);
    if (fault) {
        mismatch(NULL, "bytes", "%s", fault);
        return;
    }
    check_headers(vector, &frame);
    expect_number(vector, NULL, "payload_length", frame.payload_length);
    if (!json_is(json_member(vector, "encapsulation"), frame.encapsulation))
        mismatch(NULL, "encapsulation", "found %s", frame.encapsulation);
    bool trimmed;
    if (!json_bool(json_member(vector, "trimmed"), &trimmed) || trimmed != frame.trimmed)
        mismatch(NULL, "trimmed", "its DSCP says %s", frame.trimmed ? "true" : "false");

    if (frame.trimmed) {
        json icrc = json_member(vector, "icrc");
        if (!icrc || *icrc != 'n') mismatch(NULL, "icrc", "it is not null in a trimmed frame");
    } else {
        expect_bytes(vector, NULL, "icrc", frame.bytes + frame.end, ICRC_SIZE);
        if (!icrc_is_right(&frame)) mismatch(NULL, "icrc", "the frame's is wrong");
    }
}

static void check_invalid_frame(json vector, struct file *pcap) {
    static const char WRONG[] = "invalid/icrc/";
    struct frame frame;
    if (!read_frame(vector, pcap, &frame)) return;
    bool meant_right = strncmp(id, WRONG, strlen(WRONG));
    if (frame.trimmed)
        mismatch(NULL, "icrc", "a trimmed frame has none");
    else if (icrc_is_right(&frame) != meant_right)
        mismatch(NULL, "icrc", "the frame's is %s", meant_right ? "wrong" : "right");
}

static void check_icrc(json vector, struct file *pcap) {
    (void)pcap;
    uint8_t packet[MAX_FRAME], masked[ICRC_PREFIX + MAX_FRAME], icrc[ICRC_SIZE];
    size_t length;
    if (!json_hex(json_member(json_member(vector, "input"), "packet"), packet, sizeof packet, &length) ||
        !compute_icrc(packet, length, masked, icrc)) {
        mismatch("input", "packet", "it is not a packet in hex");
        return;
    }
    json output = json_member(vector, "output");
    expect_bytes(output, "output", "masked", masked, ICRC_PREFIX + length);
    expect_bytes(output, "output", "icrc", icrc, ICRC_SIZE);
}

/* Returns how many vectors the file has. */
static size_t check_file(const char *folder, const char *name, const char *pcap_name,
                         void (*check)(json, struct file *)) {
    static struct file file, pcap; /* so that a leak checker still finds them after an exit(2) */
    json vector = open_vectors(&file, folder, name);
    if (pcap_name) open_pcap(&pcap, folder, pcap_name);
    size_t count = 0, length;
    for (; vector; vector = json_next(vector), count++) {
        if (!json_text(json_member(vector, "id"), id, sizeof id)) {
            snprintf(id, sizeof id, "%s[%zu]", name, count);
            mismatch(NULL, "id", "it is missing, or too long");
        }
        check(vector, &pcap);
    }
    snprintf(id, sizeof id, "%s", name);
    if (!count) mismatch(NULL, "vectors", "there are none");
    if (pcap_name && next_record(&pcap, &length)) mismatch(NULL, pcap_name, "it has more frames");
    free(file.data);
    if (pcap_name) free(pcap.data);
    return count;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: check_vectors FOLDER\n", stderr);
        return 2;
    }
    size_t frames = check_file(argv[1], "frames.json", "frames.pcap", check_frame);
    size_t icrcs = check_file(argv[1], "icrc.json", NULL, check_icrc);
    size_t invalid = check_file(argv[1], "invalid_frames.json", "invalid_frames.pcap", check_invalid_frame);
    printf("Checked %zu frames, %zu iCRCs and %zu invalid frames. Mismatches: %zu\n", frames, icrcs, invalid,
           mismatches);
    return mismatches > 0;
}
