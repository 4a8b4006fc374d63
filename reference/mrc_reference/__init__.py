"""A correct MRC endpoint. It does no I/O and reads no clock: frames and the time go in, frames come out."""
