"""The rate limiter and the circuit breaker that protect one tool."""
