"""A requestor, as far as it can be known from outside."""
