/* The files of a folder of vectors. One that cannot be read ends the program with status 2. */
#ifndef INPUT_H
#define INPUT_H

#include "json.h"

struct file {
    const char *name;
    char *data; /* for the caller to free */
    size_t size, at;
};

/* Returns the first vector, or NULL if the list is empty. */
json open_vectors(struct file *file, const char *folder, const char *name);

void open_pcap(struct file *file, const char *folder, const char *name);
const uint8_t *next_record(struct file *pcap, size_t *length); /* NULL after the last */

/* What json.h lacks. A key is a string, for json_text. */
json first_key(json object);
json next_key(json key);
bool json_signed(json value, int64_t *number);

#endif
