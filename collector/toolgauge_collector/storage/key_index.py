"""The key index (table `links`), which maps a trace, run id or conversation to the packs that contain it."""

from collections.abc import Mapping

import polars as pl

from toolgauge_collector.schema.predicates import IS_PAUSE_SQL
from toolgauge_collector.storage.sql import Cursor, insert_rows, run_query

KEY_COLUMNS = ("trace_key", "run_id", "conversation")
# The traces of a conversation are related only if one of its observations is a pause or a resumption.
LINKS_CONVERSATION_SQL = f"{IS_PAUSE_SQL} OR resumes"
# These hashes are stored, so they must never change. A collision only causes an unnecessary read of a pack.
RUN_ID_HASH_SQL = "md5_number_lower(run_id)"
_KEY_HASH_SQL = f"coalesce(trace_key, {RUN_ID_HASH_SQL}, md5_number_upper(conversation))"


def index_observations(cursor: Cursor, observations: pl.DataFrame) -> None:
    """Insert an entry for each distinct key in each pack of `observations`."""
    links_conversation = (
        pl.sql_expr(LINKS_CONVERSATION_SQL).fill_null(False) & pl.col("conversation").is_not_null()
    )
    key_frames = [
        observations.select("pack", "trace_key"),
        observations.select("pack", "run_id"),
        observations.select("pack", "conversation", ties=links_conversation),
    ]
    entries = pl.concat([frame.drop_nulls().unique() for frame in key_frames], how="diagonal")
    insert_rows(cursor, "links", entries.sort("pack"), f"pack, ties, {_KEY_HASH_SQL} AS key")


def find_packs(cursor: Cursor, keys: Mapping[str, pl.Series]) -> tuple[pl.DataFrame, pl.Series]:
    """Look up `keys`, which has the values for each of `KEY_COLUMNS`.

    Returns:
        The packs that may contain a related observation (columns `pack` and `observations`, its row count),
        and the conversations in `keys` that have a pause or a resumption.
    """
    matches = run_query(
        cursor,
        f"""SELECT DISTINCT pack, observations, conversation, ties
        FROM internal.links JOIN (SELECT conversation, {_KEY_HASH_SQL} AS key FROM lookup_keys) USING (key)
        JOIN internal.packs USING (pack)""",
        lookup_keys=pl.concat((values.to_frame(column) for column, values in keys.items()), how="diagonal"),
    )
    linked_conversations = matches.filter("ties")["conversation"].unique()
    # `conversation` is NULL in the matches of a trace key or a run id.
    matches = matches.filter(pl.col("conversation").is_in(linked_conversations.implode()).fill_null(True))
    return matches.select("pack", "observations").unique(), linked_conversations
