"""The immutable results that reports return. Their field names are also their JSON keys."""
