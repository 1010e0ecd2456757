"""The collector process: it receives OTLP over HTTP and gRPC, and serves the query API."""
