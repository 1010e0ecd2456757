"""A circuit breaker. Outcomes are reported to it, since a failure may be a returned value or a timeout."""

import threading

from toolgauge._core.fork_hooks import ProcessLocal


class CircuitBreaker(ProcessLocal):
    """Opens after `failure_threshold` consecutive failed calls, then allows one probe call per cooldown."""

    def __init__(self, failure_threshold: float, cooldown_seconds: float) -> None:
        self._failure_threshold, self._cooldown_seconds = failure_threshold, cooldown_seconds
        self._failure_count = 0
        self.is_open = False
        self._open_until = 0.0
        super().__init__()

    def reset_process_state(self) -> None:
        self._lock = threading.Lock()

    def acquire_probe(self, now: float) -> float:
        """Return 0 if this call may probe the open circuit, and otherwise the seconds until one may."""
        with self._lock:
            if now < self._open_until:
                return self._open_until - now
            self._open_until = now + self._cooldown_seconds
            return 0.0

    def release_probe(self) -> None:
        """Allow a new probe immediately, after one that was cancelled or ended in a client error."""
        self._open_until = 0.0

    def record_success(self) -> None:
        if self._failure_count:
            with self._lock:
                self._failure_count, self.is_open = 0, False

    def record_failure(self, now: float) -> None:
        with self._lock:
            self._failure_count += 1
            if self._failure_count >= self._failure_threshold:
                self.is_open, self._open_until = True, now + self._cooldown_seconds
