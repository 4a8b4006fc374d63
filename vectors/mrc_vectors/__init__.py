"""Golden vectors for MRC. `mrc vectors generate` writes all but this file and the schema."""
