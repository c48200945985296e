"""One module per subcommand, each with `run_command(options)`."""
