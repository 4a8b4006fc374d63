/* Reads a line of JSON where it lies, with no tree and no allocation. */
#ifndef JSON_H
#define JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A value's first character, in a line that json_parse accepted. NULL means absent, and every
 * function takes it, so lookups can be chained and checked once. */
typedef const char *json;

json json_parse(const char *line, size_t length); /* line[length] must be NUL */
json json_member(json object, const char *key);
json json_first(json array);
json json_next(json element);

/* These are false for a value of another type, or one that does not fit. Escapes are not
 * decoded: no name, address or hex string in the protocol needs one. */
bool json_is(json value, const char *text);
bool json_text(json value, char *text, size_t capacity);
bool json_hex(json value, uint8_t *bytes, size_t capacity, size_t *length);
bool json_unsigned(json value, uint64_t *number);
bool json_bool(json value, bool *truth);

#endif
