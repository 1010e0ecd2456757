"""Durable delivery of events to the collector, through a spool on disk."""
