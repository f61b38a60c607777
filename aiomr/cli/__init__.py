"""The `aiomr` command, one module for each subcommand."""
