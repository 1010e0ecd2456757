"""A real Redis server on loopback, with the persistence settings that the idempotency store requires."""

import os
import shutil
import subprocess

import pytest
import redis

from tests.support.ports import find_free_port


class RedisServer:
    """A server that can be stopped and restarted on the same port and data directory."""

    def __init__(self, data_directory):
        if shutil.which("redis-server") is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("redis-server is not installed")
        self.data_directory = data_directory
        self.port = find_free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port)]
        command += ["--dir", self.data_directory, "--appendonly", "yes", "--appendfsync", "always"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert any("Ready to accept" in line for line in self.process.stdout)
        return self

    def stop(self):
        """Kill the server with SIGKILL, so that it cannot save on shutdown."""
        self.process.kill()
        self.process.communicate()
