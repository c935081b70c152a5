"""What each command prints of its result."""

import polars as pl

from ...assets import Added
from ...assets.report import Track
from ..commands import Summary
from ..console import print_table, say, warn


def print_summary(summary: Summary) -> None:
    for report in summary.reports.values():
        warn(report.warnings)
        boards = report.leaderboard.partition_by("track", "lead_minutes")
        for number, rows in enumerate(boards):
            track = Track(rows["track"][0], rows["lead_minutes"][0] or 0)
            named = len(boards) > 1 or track.name != "history"
            print("\n" * bool(number), end="")
            _print_board(rows, report.title + f", track {track}" * named, report.measure)
        if summary.study:
            tables = report.studies.filter(study=summary.study)
            for arms in tables.partition_by("slice"):
                _print_study(arms, f"{summary.study}, slice {arms['slice'][0]}", report.measure)
        champion = f"Champion: {report.champion}\n" if report.champion else ""
        print(f"\n{report.verdict}\n{champion}Report: {report.path}\n")
    warn(summary.warnings)
    if not (summary.done or summary.failures):
        say("Nothing was stale.")


def _print_board(rows: pl.DataFrame, title: str, measure: str) -> None:
    beside = {"hr": "HR@10", "mrr": "MRR@10", "warm": "warm", "cold": "cold", "mixed": "mixed"}
    table = rows.select(
        _marked("experiment"),
        "seeds",
        _figure("value").alias(measure),
        _interval("low", "high").alias("95% interval"),
        *(_figure(name).alias(heading) for name, heading in beside.items() if rows[name].count()),
        _figure("valid").alias(f"valid {measure}"),
    )
    print_table(table, title)


def _print_study(rows: pl.DataFrame, title: str, measure: str) -> None:
    labels = dict(rows.select("experiment", "arm").rows())
    table = rows.select(
        "model",
        _marked("arm"),
        *["track"] * (rows["track"].drop_nulls().n_unique() > 1),
        "seeds",
        _figure("value").alias(measure),
        pl.col("against").replace(labels),
        (100 * pl.col("gain")).cast(pl.Decimal(scale=1)).alias("gain, %"),
        _interval("difference_low", "difference_high").alias("difference, 95% (Holm)"),
    )
    print()
    print_table(table, title)


def _marked(name: str) -> pl.Expr:
    variant = pl.format(" [{}]", "variant").fill_null("")
    return (
        pl.col(name) + variant + pl.when("oracle").then(pl.lit(" [oracle]")).otherwise(pl.lit(""))
    )


def _figure(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.Decimal(scale=4))


def _interval(low: str, high: str) -> pl.Expr:
    return pl.format("{} to {}", _figure(low), _figure(high))


def print_added(name: str, added: Added) -> None:
    columns = added.settings.columns.named()
    print_table(pl.DataFrame({"role": list(columns), "column": list(columns.values())}))
    if added.bad_values:
        warn([added.bad_values])
    else:
        found = "{events:,} events of {users:,} users at {items:,} items".format(**added.counts)
        print(f"\nFound {found}, and {added.counts['duplicates']:,} duplicates.")
        if added.span:
            print("They run from {:%d %b %Y %H:%M} to {:%d %b %Y %H:%M} UTC.".format(*added.span))
        if added.counts.get("kept_events", added.counts["events"]) < added.counts["events"]:
            kept = "{kept_events:,} events of {kept_users:,} users at {kept_items:,} items"
            print(f"The filter keeps {kept.format(**added.counts)}.")
        if added.settings.domains:
            sides = "The target domain has {target:,} of the events, and the source {source:,}."
            print(sides.format(**added.counts))
        for kind in ("items", "users"):
            if (described := added.counts.get(f"described_{kind}")) is not None:
                print(f"content.{kind} describes {described:,} of the {kind}.")
        if added.behaviours is not None:
            side = pl.when("is_target").then(pl.lit("target")).otherwise(pl.lit("auxiliary"))
            print()
            print_table(added.behaviours.select(behaviour="name", role=side, rows="events"))
            print()
        if added.unnamed:
            rarest = ", ".join(f"{name[:60]!r} ({size:,})" for name, size in added.unnamed[:10])
            joined = f"The source joins {len(added.unnamed):,} domains, of which the rarest are"
            warn([f"{joined} {rarest}. Mend any that is misspelt, or set domains.source."])
    warn(list(added.warnings))
    if added.settings.layout == "headerless":
        print("There is no header, so columns go by number. If one is wrong, --set columns.ROLE=N.")
    if added.settings.places:
        print(f"Positions and categories come from {added.settings.places}.")
    if offset := added.settings.columns.utc_offset:
        print(f"Local time follows the column {offset!r}.")
    elif added.settings.hour_follows_position:
        print("Local time follows the zone of each position; time.zone_by_position sets it.")
    elif added.settings.columns.time:
        offsets = ", or each time's own offset" * (added.settings.time.zone == "UTC")
        print(f"Local time is {added.settings.time.zone}{offsets}; time.zone sets it.")
    elif order := added.settings.columns.order:
        print(f"The events have no times, and the column {order!r} gives their order.")
    if not added.settings.is_ordered:
        print(f"The events have no time or order, and the split is {added.settings.split.method}.")
        print("If the rows are in the order of events, set row_order = true.")
    if not added.settings.quotes:
        print("Double quotes are read as ordinary characters; quotes sets it.")
    if added.can_run:
        print(f"Wrote {added.path}. Next: nextstop run {name}")
    else:
        print(f"{name} cannot run yet. Mend its events as the warning says, or edit {added.path}.")


def print_checks(outcomes: pl.DataFrame) -> None:
    results = outcomes.group_by("result", maintain_order=True).agg(pl.len(), pl.count("fault"))
    for result, checks, faults in results.rows():
        print(f"{'FAILED' if faults else 'ok':6}  {result} ({checks - faults} of {checks} checks)")
