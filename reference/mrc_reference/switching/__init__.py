"""A correct MRC switch, without I/O: frames and the time go in, and frames come out."""
