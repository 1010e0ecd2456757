"""The type of a registry entry, and the kinds of formula and statistical test that an entry can name."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import polars as pl

from toolgauge_analytics.metrics.predicates import IS_WRITE

# A "rate" is a fraction from 0 to 1, and a "mean" is any other average.
MetricUnit = Literal["count", "rate", "mean", "ms"]
# A "tool" metric has a value for each tool and for all tools. A "run" metric has one value for each side.
MetricLevel = Literal["tool", "run"]
MetricDirection = Literal["higher_is_better", "lower_is_better"]
StatisticalTest = Literal[
    "proportion",  # A difference of proportions, clustered by run.
    "poisson_mean",  # A difference of mean counts, clustered by run.
    "quantile",  # A two-sample quantile test on the latency histograms.
    "task_failures",  # Like "proportion", but paired by task where both sides ran the same tasks.
    "blame",  # Like "proportion", plus the variance of the blame model.
    "duplicates",  # Duplicates per write. Any significant rise regresses, whatever the margin.
    "components",  # No test of its own: the metric regresses if one of its components does.
]


@dataclass(frozen=True, eq=False)
class CallPopulation:
    """The calls in a ratio's denominator. Ratios that share an instance share its computation.

    Attributes:
        condition: Selects the calls. NULL is false.
        failed_calls_only: Start from the rows of `find_failed_calls`, which adds `repeated` and `recovered`.
    """

    condition: pl.Expr
    failed_calls_only: bool = False


ALL_CALLS = CallPopulation(pl.lit(True))
FAILED_CALLS_IN_RUNS = CallPopulation(pl.lit(True), failed_calls_only=True)
WRITES = CallPopulation(IS_WRITE)


@dataclass(frozen=True)
class CallCount:
    """The number of calls."""


@dataclass(frozen=True, eq=False)
class CallRatio:
    """The mean of `numerator`, a boolean or numeric expression, over `population`. NULL counts as 0."""

    numerator: pl.Expr
    population: CallPopulation = ALL_CALLS


@dataclass(frozen=True, eq=False)
class RunRatio:
    """The mean of `numerator`, a boolean or numeric expression, over the runs that meet `condition`."""

    numerator: pl.Expr
    condition: pl.Expr


@dataclass(frozen=True)
class KeyOutcomeRate:
    """The fraction of writes with this `idempotency_outcome`. It is NULL if no write has a key."""

    outcome: str


@dataclass(frozen=True)
class RateSum:
    """The sum of the disjoint rates that `components` names. They must have one denominator."""

    components: tuple[str, ...]


@dataclass(frozen=True)
class LatencyPercentile:
    """A nearest-rank percentile of `latency_ms`."""

    percent: int


@dataclass(frozen=True)
class DuplicateCount:
    """The number of rows of `find_duplicates` with this `kind`."""

    kind: Literal["duplicate", "suspected"]


@dataclass(frozen=True)
class BlameRate:
    """The failed runs that are blamed on a tool with this `cause`, divided by the runs with an outcome."""

    cause: Literal["tool", "model", "policy"]


Formula = (
    CallCount
    | CallRatio
    | RunRatio
    | KeyOutcomeRate
    | RateSum
    | LatencyPercentile
    | DuplicateCount
    | BlameRate
)

_FORMULAS_BY_TEST: dict[StatisticalTest, tuple[type[Formula], ...]] = {
    "proportion": (CallRatio, RunRatio, KeyOutcomeRate),
    "poisson_mean": (CallRatio, RunRatio),
    "quantile": (LatencyPercentile,),
    "task_failures": (RunRatio,),
    "blame": (BlameRate,),
    "duplicates": (DuplicateCount,),
    "components": (RateSum,),
}


class Margin(NamedTuple):
    """The smallest change in a metric that matters.

    Attributes:
        default: The size unless the user sets one: in the metric's unit, or per write for duplicates.
        is_relative: The size is a fraction of the baseline's value.
        minimum: The lower limit of a relative margin, in the metric's unit.
    """

    default: float
    is_relative: bool = False
    minimum: float = 0


class DashboardColumn(NamedTuple):
    """A metric's column in the Tool page's table of releases or versions.

    Attributes:
        order: The column's sort key.
        header: The column's header.
        is_in_overview: Whether the Compare page also shows the metric while there is only one release.
    """

    order: int
    header: str
    is_in_overview: bool = True


class SummaryCard(NamedTuple):
    """A metric's card at the top of the Compare page, which shows its value for all tools together.

    Attributes:
        order: The card's sort key.
        empty_text: The text that the card shows if the comparison has no row for the metric.
        title: The card's title, if it is not the metric's.
        suspected_metric: The name of a metric whose value the card appends as "+ N suspected".
    """

    order: int
    empty_text: str
    title: str | None = None
    suspected_metric: str | None = None


@dataclass(frozen=True, eq=False)
class MetricDefinition:
    """Everything that the reports, the command and the dashboard know about one metric.

    Attributes:
        name: The column in `metrics`, and the name in comparisons, limits and margins.
        title: The lowercase noun phrase for it in sentences and tables.
        unit: Determines how values are formatted, and which limits and margins are valid.
        level: "run" for a `RunRatio`, and otherwise "tool".
        formula: How the value is computed.
        direction: Which way is better. Required with `test`.
        margin: Required with any `test` but "components".
        test: How the two sides are compared. With None the metric is for information and gets no verdict.
        alpha_weight: The metric's relative share of the false-alarm probability.
        is_primary: The first primary metric that has a value decides whether a comparison is conclusive.
        is_key_metric: Per-tool summaries show it, and a tool is unjudged while it is inconclusive.
        is_in_comparison: Whether comparisons have rows for it. Limits can name it in either case.
        has_error_breakdown: Whether its findings list the errors that became more frequent.
        column_order: The sort key of its column in `metrics`. By default it is last.
        column_header: Its header in the table of `toolgauge metrics`. With None, only JSON and CSV have it.
        call_kind: The `kind` of the dashboard's run search that finds the calls that make it worse.
        dashboard_column: Its column in the dashboard's summary tables, if it has one.
        summary_card: Its card on the Compare page, if it has one.

    Raises:
        ValueError: The fields are inconsistent.
    """

    name: str
    _: KW_ONLY
    title: str
    unit: MetricUnit
    level: MetricLevel
    formula: Formula
    direction: MetricDirection | None = None
    margin: Margin | None = None
    test: StatisticalTest | None = None
    alpha_weight: int = 1
    is_primary: bool = False
    is_key_metric: bool = False
    is_in_comparison: bool = True
    has_error_breakdown: bool = False
    column_order: int = 1000
    column_header: str | None = None
    call_kind: str | None = None
    dashboard_column: DashboardColumn | None = None
    summary_card: SummaryCard | None = None

    def __post_init__(self) -> None:
        formula_name = type(self.formula).__name__
        if (self.level == "run") != isinstance(self.formula, RunRatio):
            raise ValueError(f"{self.name}: level={self.level!r} does not apply to a {formula_name}")
        if self.test and not isinstance(self.formula, _FORMULAS_BY_TEST[self.test]):
            raise ValueError(f"{self.name}: test={self.test!r} does not apply to a {formula_name}")
        if self.test and self.direction is None:
            raise ValueError(f"{self.name}: test={self.test!r} requires a direction")
        if (self.margin is None) != (self.test in (None, "components")):
            raise ValueError(f"{self.name}: margin={self.margin!r} does not apply to test={self.test!r}")
        # Findings count adverse events, and the complement of a good event is defined only for a rate.
        if self.direction == "higher_is_better" and self.test not in (None, "proportion"):
            raise ValueError(
                f"{self.name}: direction='higher_is_better' does not apply to test={self.test!r}"
            )

    @property
    def is_tested(self) -> bool:
        """Whether the metric has a test and a margin of its own."""
        return self.margin is not None

    @property
    def degradation_sign(self) -> int:
        """The factor, 1 or -1, that makes a change for the worse positive."""
        return -1 if self.direction == "higher_is_better" else 1

    @property
    def depends_on_outcomes(self) -> bool:
        """Whether the metric counts failed runs, and so is biased by missing outcomes."""
        return self.test in ("task_failures", "blame")

    @property
    def blame_cause(self) -> str | None:
        return self.formula.cause if isinstance(self.formula, BlameRate) else None

    @property
    def duplicate_kind(self) -> str | None:
        return self.formula.kind if isinstance(self.formula, DuplicateCount) else None

    @cached_property
    def call_ratio(self) -> CallRatio | None:
        """The ratio over calls that the value is computed from, if there is one."""
        match self.formula:
            case CallRatio():
                return self.formula
            case KeyOutcomeRate(outcome):
                return CallRatio(pl.col("idempotency_outcome").eq_missing(outcome), WRITES)
            case _:
                return None

    @cached_property
    def source_columns(self) -> frozenset[str]:
        """The columns that the formula reads, besides those of `get_required_columns`."""
        match self.formula:
            case CallRatio(numerator, CallPopulation(condition)) | RunRatio(numerator, condition):
                return frozenset([*numerator.meta.root_names(), *condition.meta.root_names()])
            case LatencyPercentile():
                return frozenset(["latency_ms"])
            case _:
                return frozenset()
