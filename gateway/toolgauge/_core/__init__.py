"""Rules that the SDK and the collector share. This package imports nothing else of toolgauge but `event`."""
