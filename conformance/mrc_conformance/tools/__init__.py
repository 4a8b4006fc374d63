"""The commands besides `mrc run`. None of these packages imports another."""
