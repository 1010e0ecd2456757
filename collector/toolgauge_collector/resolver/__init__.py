"""Pure functions that convert observations to rows of the public tables. `pipeline` is the entry point."""
