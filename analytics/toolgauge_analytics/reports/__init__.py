"""Computes each report by running jobs and assembling their summaries into a result."""
