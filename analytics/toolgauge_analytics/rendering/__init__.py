"""Formats values and builds the text blocks of reports, independently of the result classes."""
