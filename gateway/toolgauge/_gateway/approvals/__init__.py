"""Human approval of individual tool calls."""
