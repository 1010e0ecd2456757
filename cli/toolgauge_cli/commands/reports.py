"""The report commands: `metrics`, `compare`, `attribution`, `duplicates` and `releases`."""

from typing import TYPE_CHECKING, Any

import click

from toolgauge_cli.options import CommandFunction, db_option, format_option, scheduler_option

if TYPE_CHECKING:
    from toolgauge_analytics import Data


def _parse_key_value_pairs(
    _context: click.Context, option: click.Parameter, arguments: tuple[str, ...]
) -> dict[str, str]:
    """Parse the `NAME=VALUE` arguments of a repeatable option. This is a click callback."""
    pairs: dict[str, str] = {}
    for argument in arguments:
        name, separator, value = argument.partition("=")
        if not name or not separator:
            raise click.BadParameter(f"{argument!r} is not of the form {option.metavar}.")
        if pairs.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given two values.")
    return pairs


_service_option = click.option("--service", help="Only this service. '*' pools them all.")
_environment_option = click.option("--environment", help="Only this environment. '*' pools them all.")
_release_option = click.option("--release", help="Only this release.")
_tool_option = click.option("--tool", help="Only this tool.")


def _add_report_options(command: CommandFunction) -> CommandFunction:
    """Add the filter, output and connection options that the report commands share."""
    options = [
        _service_option,
        _environment_option,
        click.option(
            "--label",
            "labels",
            multiple=True,
            callback=_parse_key_value_pairs,
            metavar="NAME=VALUE",
            help="Only this label value. Repeat it for more labels.",
        ),
        click.option(
            "--since",
            metavar="TIME",
            help="From this time (UTC unless it says) or age, such as 2027-01-02 or 24h.",
        ),
        click.option("--until", metavar="TIME", help="Before this time or age."),
        format_option,
        db_option,
        scheduler_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _connect_to_data(db: str, scheduler: str | None) -> "Data":
    from toolgauge_analytics import connect

    return connect(db, scheduler=scheduler)


@click.command("metrics")
@_release_option
@_tool_option
@click.option(
    "--by",
    default="release,tool_name",
    show_default=True,
    metavar="COLUMNS",
    help="Group by any of release, tool_name, tool_version, model, side_effect, service, "
    "environment and label.NAME.",
)
@_add_report_options
def show_metrics(db: str, scheduler: str | None, output_format: str, **options: Any) -> None:
    """Success rate, retries, conflicts, latency, duplicates and blame for each tool.

    \b
    Example:
      toolgauge metrics --release 1.4.0 --by tool_name,tool_version
    """
    from toolgauge_cli.output.reports import print_metrics

    print_metrics(_connect_to_data(db, scheduler).metrics(**options), output_format)


@click.command("compare")
@click.argument("baseline")
@click.argument("candidate")
@click.option(
    "--by",
    default="release",
    show_default=True,
    help="What the two are: release, tool_version, model or label.NAME.",
)
@_tool_option
@click.option("--release", help="With --by, only this release.")
@click.option("--check", is_flag=True, help="Exit 1 on regressed and 3 on inconclusive.")
@click.option(
    "--require",
    multiple=True,
    metavar="LIMIT",
    help="A limit on the candidate, such as 'search:tool_success_rate>=0.99'. "
    "Exit 1 if it is broken. Repeatable.",
)
@click.option(
    "--margin",
    "margins",
    multiple=True,
    callback=_parse_key_value_pairs,
    metavar="METRIC=SIZE",
    help="The smallest change that matters, such as task_fail_rate=5%. Repeatable.",
)
@click.option(
    "--all-time", is_flag=True, help="Compare all traffic, even where one side was a canary of the other."
)
@click.option("--all-rows", is_flag=True, help="Show every tool and metric in a table or Markdown.")
@_add_report_options
def show_comparison(
    db: str,
    scheduler: str | None,
    output_format: str,
    check: bool,
    all_rows: bool,
    margins: dict[str, str],
    **options: Any,
) -> None:
    """Say whether CANDIDATE is worse than BASELINE, or whether that is noise.

    \b
    Examples:
      toolgauge compare 1.3.0 1.4.0 --check
      toolgauge compare 2 3 --by tool_version --tool order.refund.create
    """
    from toolgauge_analytics.reports.comparison.limits import parse_number
    from toolgauge_cli.output.reports import print_report, print_verdict_to_stderr

    report = _connect_to_data(db, scheduler).compare(
        margins={metric: parse_number(size) for metric, size in margins.items()}, **options
    )
    print_report(report.to_blocks(every_row=all_rows), report, output_format)
    if check or report.requirements:
        exit_code = report.exit_code(check=check)
        if output_format != "table":
            print_verdict_to_stderr(report)
        raise SystemExit(exit_code)


@click.command("attribution")
@click.option("--release", required=True, help="The release whose failed tasks to explain.")
@click.option("--runs", "list_runs", is_flag=True, help="List each failed run's blame.")
@click.option("--run", "run_id", metavar="ID", help="Show one failed run's blame.")
@_add_report_options
def show_attribution(
    db: str, scheduler: str | None, output_format: str, list_runs: bool, run_id: str | None, **options: Any
) -> None:
    """Say why tasks failed: a tool, the model, a policy, or nothing that a call shows.

    \b
    Example:
      toolgauge attribution --release 1.2.0
    """
    from toolgauge_cli.output.reports import print_blame, print_report

    if list_runs or run_id is not None:
        print_blame(_connect_to_data(db, scheduler).blame(run_id=run_id, **options), output_format)
    else:
        report = _connect_to_data(db, scheduler).attribution(**options)
        print_report(report.to_blocks(), report, output_format)


@click.command("duplicates")
@_release_option
@_tool_option
@_add_report_options
def show_duplicates(db: str, scheduler: str | None, output_format: str, **options: Any) -> None:
    """List the writes that happened twice, or may have.

    \b
    Example:
      toolgauge duplicates --release 1.2.0 --format csv
    """
    from toolgauge_cli.output.reports import print_duplicates

    print_duplicates(_connect_to_data(db, scheduler).duplicates(**options), output_format)


@click.command("releases")
@_service_option
@_environment_option
@format_option
@db_option
@scheduler_option
def show_releases(db: str, scheduler: str | None, output_format: str, **options: Any) -> None:
    """List the releases, oldest first.

    \b
    Example:
      toolgauge releases --service support-agent
    """
    from toolgauge_cli.output.reports import print_rows

    print_rows(_connect_to_data(db, scheduler).releases(**options), output_format, "No releases yet.")


COMMANDS = [show_metrics, show_comparison, show_attribution, show_duplicates, show_releases]
