"""Every file here lists its commands in `COMMANDS` and their heading in `--help` in `SECTION`."""
