"""Tool definitions, their runtime state, and the registry that holds both."""
