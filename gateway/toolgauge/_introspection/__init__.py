"""What the SDK derives from a tool's function and options: parameters, version, business key, side effect."""
