"""Runs the command as `python -m toolgauge_cli`."""

from toolgauge_cli.main import main

main()
