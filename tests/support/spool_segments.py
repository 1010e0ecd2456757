"""Listing spool segments, and writing them as a previous process would have."""

import os

from toolgauge._export.settings import resolve_settings

SEGMENT_HEADER = b'{"service.name":"shop"}\n'
EVENT_COUNT = 2000


def build_event_line(index):
    attributes = '{"padding":"%s"}' % ("x" * 300)
    return f'["execute_tool a","0x1","0x{index + 1:08x}",null,4,5,null,{attributes}]\n'.encode()


def write_segment(url, content, name="1-ab.v1.jsonl"):
    settings = resolve_settings("shop", "1", url, None, None, None, None, 2**20)
    directory = os.path.join(settings.spool_dir, settings.spool_name)
    os.makedirs(directory, exist_ok=True)
    with open(path := os.path.join(directory, name), "wb") as file:
        file.write(content)
    return path


def list_spool_segments(tmp_path):
    """Return the segment files in the spool that the `isolated_sdk` fixture puts under `tmp_path`."""
    return sorted((tmp_path / "spool").glob("*/*.jsonl"))
