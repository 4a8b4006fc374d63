"""Where pytest collects the cases. They are written in the folders of `suite`."""
