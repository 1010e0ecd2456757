"""Iterate over a framework's stream inside a run, and end the run with the stream.

The run is current only while the stream computes an item, never across a `yield`, so it does not leak into
the consumer's context.
"""

from collections.abc import AsyncGenerator, Generator, Iterator
from typing import Any, Final

from toolgauge._tracing.context import ContextScope
from toolgauge._tracing.run import Run

_END_OF_STREAM: Final = object()


def iterate_in_run(run: Run, scope: ContextScope, stream: Generator[Any, Any, Any]) -> Iterator[Any]:
    try:
        try:
            while True:
                with scope:
                    item = next(stream, _END_OF_STREAM)
                if item is _END_OF_STREAM:
                    break
                yield item
        finally:
            with scope:
                stream.close()
    except BaseException as error:
        run.end(error)
        raise
    run.end()


async def aiterate_in_run(
    run: Run, scope: ContextScope, stream: AsyncGenerator[Any, Any]
) -> AsyncGenerator[Any, None]:
    try:
        try:
            while True:
                with scope:
                    item = await anext(stream, _END_OF_STREAM)
                if item is _END_OF_STREAM:
                    break
                yield item
        finally:
            with scope:
                await stream.aclose()
    except BaseException as error:
        run.end(error)
        raise
    run.end()
