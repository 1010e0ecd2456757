"""`record_outcome`: grading a run after it has ended."""

from opentelemetry.context import Context

from toolgauge import event
from toolgauge._core.internal_errors import log_internal_error
from toolgauge._core.span_record import Attributes
from toolgauge._core.truncation import to_bounded_text
from toolgauge._tracing.run import Run
from toolgauge._tracing.span import Span


def record_outcome(run_id: object, outcome: event.Outcome) -> None:
    """Grade a run, at any time and from any process. The latest grade overrides the run's own outcome.

    Args:
        run_id: The run's id, or the `Run`.
        outcome: "success" or "failure".

    Raises:
        ValueError: `run_id` is None or empty, or `outcome` has another value.
    """
    if outcome not in event.OUTCOMES:
        raise ValueError(f"outcome must be 'success' or 'failure', not {outcome!r}")
    if run_id is None or run_id == "":
        raise ValueError(f"run_id must be the id of a run, not {run_id!r}")
    try:
        run_id_text = run_id.id if isinstance(run_id, Run) else to_bounded_text(run_id)
        attributes: Attributes = {event.RUN_ID: run_id_text, event.RUN_GRADE: outcome}
        Span("grade", attributes, (None, Context()), copy_to_application=False, is_root=True).end()
    except Exception:
        log_internal_error()
