"""The subcommands. Each module exports them in a group named `commands`."""
