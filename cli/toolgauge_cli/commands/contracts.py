"""`toolgauge tools export`, `diff` and `lint`: export, compare and check tool definitions."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NoReturn

import click

from toolgauge_cli.options import HUMAN_READABLE_FORMATS, format_option
from toolgauge_collector.errors import ToolgaugeError

if TYPE_CHECKING:
    from toolgauge import Gateway


@click.command("export")
@click.argument("target", metavar="MODULE:GATEWAY")
@click.option(
    "--output",
    "-o",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this file.",
)
def export_contracts(target: str, output_path: Path | None) -> None:
    """Write a gateway's tools as JSON, in the shape of MCP's tool list.

    It imports the module. Example: toolgauge tools export agent:gateway -o tools.json
    """
    from toolgauge import contracts

    text = json.dumps(contracts.export(_load_gateway(target)), indent=2) + "\n"
    if output_path is None:
        click.echo(text, nl=False)
        return
    try:
        output_path.write_text(text)
    except OSError as error:
        raise ToolgaugeError(f"Can't write {output_path}: {error.strerror}.") from error


@click.command("diff")
@click.argument("old")
@click.argument("new")
@format_option
def diff_contracts(old: str, new: str, output_format: str) -> None:
    """List what changed between two tool lists, and exit 1 if a change breaks old calls.

    Each is a JSON file or MODULE:GATEWAY. Example: toolgauge tools diff tools.json agent:gateway
    """
    from toolgauge import contracts
    from toolgauge_collector.pluralization import format_count

    with _convert_contract_errors():
        changes = contracts.diff(_load_tool_list(old), _load_tool_list(new))
    breaking_count = sum(change.breaking for change in changes)
    summary = (
        f"{format_count(len(changes), 'change')}, {breaking_count} breaking." if changes else "No changes."
    )
    _print_results(changes, contracts.Change, summary, output_format, has_failed=breaking_count > 0)


@click.command("lint")
@click.argument("target", metavar="FILE|MODULE:GATEWAY")
@click.option("--ignore", multiple=True, metavar="[TOOL:]RULE", help="Skip a rule. It can be repeated.")
@format_option
def lint_contracts(target: str, ignore: tuple[str, ...], output_format: str) -> None:
    """Check each tool's definition, and exit 1 if anything is found.

    The rules are description, arguments, side-effect, scopes, key, errors, output, timeout and catch-all.

    Example: toolgauge tools lint agent:gateway --ignore scopes
    """
    from toolgauge import contracts
    from toolgauge_collector.pluralization import format_count

    with _convert_contract_errors():
        findings = contracts.lint(_load_tool_list(target), ignore=ignore)
    tool_count_text = format_count(len({finding.tool for finding in findings}), "tool")
    summary = (
        f"{format_count(len(findings), 'finding')} in {tool_count_text}." if findings else "No findings."
    )
    _print_results(findings, contracts.Finding, summary, output_format, has_failed=bool(findings))


def _print_results(
    rows: Sequence[Any], row_type: type, summary: str, output_format: str, *, has_failed: bool
) -> None:
    """Print `rows`, which are named tuples of `row_type`, and exit with 1 if `has_failed`."""
    import polars as pl

    from toolgauge._core.surrogates import replace_surrogates
    from toolgauge_cli.output.tables import print_frame

    is_human_readable = output_format in HUMAN_READABLE_FORMATS
    if rows or not is_human_readable:
        cells = [
            [replace_surrogates(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
        ]
        print_frame(pl.DataFrame(cells, schema=row_type.__annotations__, orient="row"), output_format)
    if is_human_readable:
        click.echo(f"\n{summary}" if rows else summary)
    if has_failed:
        raise SystemExit(1)


@contextmanager
def _convert_contract_errors() -> Iterator[None]:
    from toolgauge.contracts import ContractError

    try:
        yield
    except ContractError as error:
        raise ToolgaugeError(str(error)) from error


def _load_tool_list(source: str) -> object:
    """Return the gateway that `source` names as MODULE:GATEWAY, or the parsed JSON file at that path."""
    if ":" in source and not source.endswith(".json") and not os.path.exists(source):
        return _load_gateway(source)
    try:
        return json.loads(
            Path(source).read_bytes(), parse_constant=_reject_number, parse_float=_parse_finite_float
        )
    except OSError as error:
        raise ToolgaugeError(f"Can't read {source}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise ToolgaugeError(f"{source} is not valid JSON: {error}.") from error


def _reject_number(text: str) -> NoReturn:
    raise ValueError(f"{text} is not a number that JSON can hold")


def _parse_finite_float(text: str) -> float:
    return number if abs(number := float(text)) <= sys.float_info.max else _reject_number(text)


def _load_gateway(target: str) -> "Gateway":
    from toolgauge import Gateway

    module_name, _, attribute_name = target.rpartition(":")
    if not module_name or not attribute_name or module_name.endswith(".py"):
        raise ToolgaugeError(f"Expected MODULE:GATEWAY, such as agent.tools:gateway, not {target}.")
    sys.path.insert(0, os.getcwd())
    try:
        with redirect_stdout(sys.stderr):  # Keep the module's own output out of the JSON on stdout.
            gateway = resolve_name(target)
    except (Exception, SystemExit) as error:
        raise ToolgaugeError(f"Can't load {target}: {type(error).__name__}: {error}") from error
    if not isinstance(gateway, Gateway):
        raise ToolgaugeError(f"{target} is a {type(gateway).__name__}, not a toolgauge.Gateway.")
    return gateway


COMMANDS = [export_contracts, diff_contracts, lint_contracts]
