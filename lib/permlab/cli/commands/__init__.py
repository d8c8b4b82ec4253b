"""One subcommand a file.

Each uses the packages' names only when it runs. They load on first use, so `--help` is quick.
"""
