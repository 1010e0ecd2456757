"""Recording runs and tool calls as spans."""
