"""`mrc vectors`: generates and compares the golden vectors, and writes the coverage and errata pages."""
