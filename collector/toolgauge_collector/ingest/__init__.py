"""Converting OTLP requests and files to observations."""
