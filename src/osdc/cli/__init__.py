"""Arguments and printing. A command imports its work when it runs, to keep `--help` quick."""
