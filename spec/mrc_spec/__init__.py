"""MRC 1.0 as data: packet formats, PSN arithmetic, catalogues and the vocabulary of a device."""

REVISION = "1.0"
