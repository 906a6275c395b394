"""The subcommands of `tickcast`, and their options."""
