"""Converting imported files to observations. `format_detection` is the entry point."""
