"""The root command group: registers the subcommands and maps exceptions to exit codes."""

from typing import Any

import click

from toolgauge_cli.commands import contracts, import_export, maintenance, query, reports, serve, tools
from toolgauge_collector.errors import ToolgaugeError


class _InvalidInputError(click.ClickException):
    exit_code = 2


class _ExitCodeGroup(click.Group):
    """Exits with 2 on a `ToolgaugeError` and with 130 on Ctrl-C."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ToolgaugeError as error:
            raise _InvalidInputError(str(error)) from error
        except KeyboardInterrupt:
            # click would exit 1, which `compare --check` reserves for a regression.
            raise SystemExit(130) from None


@click.group(
    cls=_ExitCodeGroup,
    context_settings={"help_option_names": ["-h", "--help"]},
    commands=[
        *serve.COMMANDS,
        *reports.COMMANDS,
        *import_export.COMMANDS,
        *query.COMMANDS,
        *maintenance.COMMANDS,
        click.Group(
            "tools",
            commands=[*tools.COMMANDS, *contracts.COMMANDS],
            help="Declare and check tools. Example: toolgauge tools declare create_refund",
        ),
    ],
)
@click.version_option(package_name="toolgauge")
def app() -> None:
    """Tool-call observability for LLM agents. Try `toolgauge demo`."""
