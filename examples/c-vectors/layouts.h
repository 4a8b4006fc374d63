/* The tables of docs/formats.md, typed in by hand so that they check the vectors' generator. */
#ifndef LAYOUTS_H
#define LAYOUTS_H

#include <stddef.h>
#include <stdint.h>

enum { MAX_FIELDS = 13 };

struct field {
    const char *name;
    size_t first, last; /* its bytes */
    uint32_t mask;      /* 0 if it fills them */
    enum { NUMBER, SIGNED_NUMBER, HEX_STRING } form;
};

struct layout {
    size_t size;
    struct field fields[MAX_FIELDS + 1]; /* up to one with no name */
};

extern const struct layout ETH, VLAN, IPV4, IPV6, SRH, UDP, BTH, METH, TSETH, RETH, IMMDT, AETH, SETH,
    CC_STATE, NETH, PETH, ERTH, EETH;

#endif
