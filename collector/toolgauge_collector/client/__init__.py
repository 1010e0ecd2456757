"""Access to the data, whether a file, a running collector or a shared directory holds it."""
