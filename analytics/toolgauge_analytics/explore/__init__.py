"""The dashboard's drill-down queries. Each result has a bounded size, however much data is stored."""

from toolgauge_analytics.explore.explorer import Explorer
from toolgauge_analytics.explore.run_detail import RunDetail
from toolgauge_analytics.explore.run_search import MAX_SEARCH_RESULTS, RunQuery, RunSearchResult
from toolgauge_analytics.explore.side_effects import SideEffectSummary
from toolgauge_analytics.explore.sql_preview import QueryPreview, preview_query
from toolgauge_analytics.explore.tool_profile import LAST_RETRY_BUCKET, ToolProfile

__all__ = [
    "LAST_RETRY_BUCKET",
    "MAX_SEARCH_RESULTS",
    "Explorer",
    "QueryPreview",
    "RunDetail",
    "RunQuery",
    "RunSearchResult",
    "SideEffectSummary",
    "ToolProfile",
    "preview_query",
]
