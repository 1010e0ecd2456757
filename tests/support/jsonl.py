"""Reads data files without toolgauge, as an independent source of expected values."""

import gzip
import json


def read_gzipped_jsonl(path):
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
