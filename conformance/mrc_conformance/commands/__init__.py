"""One module for each subcommand, with a `main` that returns the exit status."""
