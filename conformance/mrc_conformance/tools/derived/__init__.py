"""What is made from the layouts in `mrc_spec.formats`, for other people's tools and eyes."""
