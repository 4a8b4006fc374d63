"""Plumbing that knows nothing of MRC: files, processes, text and YAML."""
