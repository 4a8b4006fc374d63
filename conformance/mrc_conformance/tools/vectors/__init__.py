"""Golden vectors: how they are spelt, stored, compared and made."""
