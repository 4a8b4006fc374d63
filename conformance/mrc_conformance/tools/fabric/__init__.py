"""Endpoints on a fabric of reference switches that fails, with each judged at its own ports."""
