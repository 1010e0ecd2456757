"""Converting OTLP requests to observations. `decoder` is the entry point."""
