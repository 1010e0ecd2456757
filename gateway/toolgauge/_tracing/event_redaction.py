"""Redaction in the SDK: the built-in rules, and the function given to `setup(redact=)`."""

import os
import pkgutil
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from typing import Final

from toolgauge._core.internal_errors import log_warning
from toolgauge._core.redaction.arguments import iter_argument_texts
from toolgauge._core.redaction.keys import digest_key, redact_key
from toolgauge._core.redaction.messages import redact_message
from toolgauge._core.redaction.rules import MASK
from toolgauge._core.worker_processes import is_worker_process

Redactor = Callable[[str], str]

# Holds the redactor's import name for multiprocessing's spawned workers, which inherit no memory.
_WORKER_REDACTOR_VARIABLE: Final = "_TOOLGAUGE_WORKER_REDACTOR"
_MAX_TRACKED_TRACES: Final = 1024
_MAX_TEXTS_PER_TRACE: Final = 256

_redactor: Redactor | None = None
_inherited_redactor_name = os.environ.get(_WORKER_REDACTOR_VARIABLE)
_thread_state = threading.local()
# By trace id, the argument values that failed calls have quoted. An exception that propagates carries
# them into the message of an enclosing call or run, which has no access to those arguments.
_quoted_texts: OrderedDict[int, frozenset[str]] = OrderedDict()


def set_redactor(redactor: Redactor | None) -> None:
    """Apply `redactor` from now on, in this process and in workers that it starts."""
    global _redactor, _inherited_redactor_name
    _redactor, _inherited_redactor_name = redactor, None
    if redactor is None:
        os.environ.pop(_WORKER_REDACTOR_VARIABLE, None)
        return
    name = f"{getattr(redactor, '__module__', '')}:{getattr(redactor, '__qualname__', '')}"
    # A bound method's name resolves to the unbound function, and a lambda's to nothing.
    is_importable = "<" not in name and not name.endswith(":") and not hasattr(redactor, "__self__")
    os.environ[_WORKER_REDACTOR_VARIABLE] = name if is_importable else "<not importable>"


def _apply_redactor(text: str) -> str | None:
    """Return the user's redaction of `text`, or None if it failed and `text` must be withheld."""
    global _redactor
    if _redactor is None and not (_inherited_redactor_name and is_worker_process()):
        return text
    if getattr(_thread_state, "is_redacting", False):  # The function has called an observed tool.
        return None
    _thread_state.is_redacting = True
    try:
        if _redactor is None:
            _redactor = pkgutil.resolve_name(_inherited_redactor_name or "")
        redacted: object = _redactor(text)
        if isinstance(redacted, str):
            return redacted
        problem = f"returned {type(redacted).__name__}, expected str"
    except Exception as error:  # Its message may quote `text`, so only its type is logged.
        is_missing = _redactor is None
        problem = "cannot be imported by this worker" if is_missing else f"raised {type(error).__name__}"
    finally:
        _thread_state.is_redacting = False
    log_warning("the function given to setup(redact=) %s, so the text was withheld from the event", problem)
    return None


def redact_event_key(key: object) -> str:
    """Return the stored form of a key or label value."""
    text = redact_key(key)
    if _redactor is None and _inherited_redactor_name is None:
        return text
    # The function's output could make distinct keys equal, which would be reported as duplicate writes.
    return text if _apply_redactor(text) == text else digest_key(text)


def redact_event_text(text: object) -> str:
    """Return the stored form of free text, such as a proposal's reason."""
    redacted = _apply_redactor(str(text))
    return MASK if redacted is None else redact_message(redacted)


def redact_event_error(message: str, trace_id: int, arguments: object = None) -> str:
    """Return the stored form of the error `message` of a call or run in the trace `trace_id`."""
    redacted = _apply_redactor(message)
    if redacted is None:
        return MASK
    earlier_texts = _quoted_texts.get(trace_id, frozenset())
    matched_texts: set[str] = set()
    redacted = redact_message(redacted, chain(earlier_texts, iter_argument_texts(arguments)), matched_texts)
    if matched_texts:
        retained_texts = [*matched_texts, *_quoted_texts.pop(trace_id, ())][:_MAX_TEXTS_PER_TRACE]
        _quoted_texts[trace_id] = frozenset(retained_texts)
        if len(_quoted_texts) > _MAX_TRACKED_TRACES:
            with suppress(KeyError):  # Other threads have emptied it.
                _quoted_texts.popitem(last=False)
    return redacted
