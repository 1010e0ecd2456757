"""Export tool definitions as JSON, compare them between releases, and lint them."""

from toolgauge.contracts._diff import Change, diff
from toolgauge.contracts._lint import RULES, Finding, lint
from toolgauge.contracts._tool_list import ContractError, export

__all__ = ["RULES", "Change", "ContractError", "Finding", "diff", "export", "lint"]
