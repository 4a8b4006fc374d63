#include "input.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK = 1 << 16, PCAP_HEADER = 24, RECORD_HEADER = 16, LINK_ETHERNET = 1 };

static _Noreturn void unreadable(const struct file *file, const char *why) {
    fprintf(stderr, "%s: %s\n", file->name, why);
    exit(2);
}

static void load(struct file *file, const char *folder, const char *name) {
    *file = (struct file){.name = name};
    char path[FILENAME_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        unreadable(file, "its path is too long");
    FILE *stream = fopen(path, "rb");
    if (!stream) unreadable(file, strerror(errno));
    while (!feof(stream)) {
        file->data = realloc(file->data, file->size + CHUNK + 1);
        if (!file->data) unreadable(file, "it is too large");
        file->size += fread(file->data + file->size, 1, CHUNK, stream);
        if (ferror(stream)) unreadable(file, strerror(errno));
    }
    file->data[file->size] = '\0';
    fclose(stream);
}

json open_vectors(struct file *file, const char *folder, const char *name) {
    load(file, folder, name);
    json top = json_parse(file->data, file->size), vectors = json_member(top, "vectors");
    uint64_t format;
    if (!top) unreadable(file, "it is not JSON, or is cut short");
    if (!json_unsigned(json_member(top, "format"), &format) || format != 1)
        unreadable(file, "its format is not 1");
    if (!vectors || *vectors != '[') unreadable(file, "it has no list of vectors");
    return json_first(vectors);
}

static uint32_t little_endian(const char *at) {
    const uint8_t *bytes = (const uint8_t *)at;
    return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

void open_pcap(struct file *file, const char *folder, const char *name) {
    load(file, folder, name);
    if (file->size < PCAP_HEADER || little_endian(file->data) != 0xA1B2C3D4 ||
        little_endian(file->data + 20) != LINK_ETHERNET)
        unreadable(file, "it is not a little-endian pcap of Ethernet");
    file->at = PCAP_HEADER;
}

const uint8_t *next_record(struct file *pcap, size_t *length) {
    const char *record = pcap->data + pcap->at;
    size_t left = pcap->size - pcap->at;
    if (!left) return NULL;
    if (left < RECORD_HEADER || (*length = little_endian(record + 8)) > left - RECORD_HEADER)
        unreadable(pcap, "it is cut short");
    if (*length != little_endian(record + 12)) unreadable(pcap, "a record is not a whole frame");
    pcap->at += RECORD_HEADER + *length;
    return (const uint8_t *)record + RECORD_HEADER;
}

static json after(json mark) { return mark + 1 + strspn(mark + 1, " \t\r\n"); }

json first_key(json object) {
    return object && *object == '{' && *after(object) == '"' ? after(object) : NULL;
}

json next_key(json key) {
    for (key++; *key != '"'; key++) key += *key == '\\';
    return json_next(after(after(key))); /* past the closing quote, the colon and the value */
}

bool json_signed(json value, int64_t *number) {
    bool negative = value && *value == '-';
    uint64_t size;
    if (!json_unsigned(negative ? value + 1 : value, &size) || size > INT64_MAX) return false;
    *number = negative ? -(int64_t)size : (int64_t)size;
    return true;
}
