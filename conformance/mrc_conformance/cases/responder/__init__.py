"""Cases for a responder, a file for each section of the specification."""
