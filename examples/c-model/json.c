#include "json.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 32 }; /* so that no line can overflow the stack */

/* Each skip_ function returns what follows the thing skipped, or NULL if that is malformed. */
static const char *skip_space(const char *at) { return at ? at + strspn(at, " \t\r\n") : NULL; }

static const char *skip_mark(const char *at, char mark) {
    at = skip_space(at);
    return at && *at == mark ? skip_space(at + 1) : NULL;
}

static const char *skip_string(const char *at) {
    if (!at || *at != '"') return NULL;
    for (at++; *at != '"'; at++) {
        if (*at == '\\') at++;
        if ((unsigned char)*at < ' ') return NULL;
    }
    return at + 1;
}

static const char *skip_value(const char *at, int depth) {
    if (!at || depth > MAX_DEPTH) return NULL;
    if (*at == '"') return skip_string(at);
    if (!strncmp(at, "true", 4) || !strncmp(at, "null", 4)) return at + 4;
    if (!strncmp(at, "false", 5)) return at + 5;
    if (*at == '-' || isdigit((unsigned char)*at)) return at + strspn(at, "0123456789+-.eE");
    if (*at != '{' && *at != '[') return NULL;

    char closer = *at == '{' ? '}' : ']';
    at = skip_space(at + 1);
    if (*at == closer) return at + 1;
    for (; at; at = skip_mark(at, ',')) {
        if (closer == '}') at = skip_mark(skip_string(at), ':');
        at = skip_space(skip_value(at, depth + 1));
        if (at && *at == closer) return at + 1;
    }
    return NULL;
}

json json_parse(const char *line, size_t length) {
    json value = skip_space(line);
    return skip_space(skip_value(value, 0)) == line + length ? value : NULL;
}

json json_member(json object, const char *key) {
    for (json name = skip_mark(object, '{'); name && *name == '"';) {
        json value = skip_mark(skip_string(name), ':');
        if (json_is(name, key)) return value;
        name = json_next(value);
    }
    return NULL;
}

json json_first(json array) {
    json element = skip_mark(array, '[');
    return element && *element != ']' ? element : NULL;
}

json json_next(json element) { return skip_mark(skip_value(element, 0), ','); }

bool json_is(json value, const char *text) {
    size_t length = strlen(text);
    return value && *value == '"' && !strncmp(value + 1, text, length) && value[length + 1] == '"';
}

bool json_text(json value, char *text, size_t capacity) {
    const char *end = skip_string(value);
    if (!end || (size_t)(end - value - 2) >= capacity) return false;
    memcpy(text, value + 1, end - value - 2);
    text[end - value - 2] = '\0';
    return true;
}

bool json_hex(json value, uint8_t *bytes, size_t capacity, size_t *length) {
    *length = 0;
    if (!value || *value != '"') return false;
    for (value++; *value != '"'; value += 2) {
        if (!isxdigit((unsigned char)value[0]) || !isxdigit((unsigned char)value[1])) return false;
        if (*length == capacity) return false;
        bytes[(*length)++] = strtoul((char[]){value[0], value[1], '\0'}, NULL, 16);
    }
    return true;
}

/* Not by way of a double, which would lose the low bits of an address or a time. */
bool json_unsigned(json value, uint64_t *number) {
    if (!value || !isdigit((unsigned char)*value)) return false;
    char *end;
    errno = 0;
    *number = strtoull(value, &end, 10);
    return !errno && end == skip_value(value, 0);
}

bool json_bool(json value, bool *truth) {
    *truth = value && *value == 't';
    return *truth || (value && *value == 'f');
}
