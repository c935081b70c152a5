"""What a reader of the workspace is told, held against what unbroken runs gave."""

from collections import Counter
from time import sleep

from nextstop.assets import Database, Workspace, recommend
from nextstop.models import NextstopError

USERS = ["sim-user-001", "sim-user-007"]
QUERIES = [
    "SELECT '' AS experiment, * FROM events",
    "SELECT '' AS experiment, * FROM splits",
    "SELECT experiment, epoch, loss, valid_ndcg FROM epochs",
    "FROM metrics",
    "FROM ranks",
    "FROM recommendations",
]


def groups(database, sql):
    """Experiment → its rows."""
    table = database.query(f"{sql} ORDER BY ALL")
    return {
        key[0]: own.rows() for key, own in table.partition_by("experiment", as_dict=True).items()
    }


def lists(workspace, experiment):
    return recommend(workspace, "town", experiment, users=USERS, device="cpu").lists.rows()


def answers(workspace, experiments):
    """Each query's rows, and each experiment's lists."""
    database = Database(workspace)
    return {sql: groups(database, sql) for sql in QUERIES} | {
        name: lists(workspace, name) for name in experiments
    }


def keep_reading(home, truths, experiments, stop, results):
    """Ask until told to `stop`. `truths` has the `answers` for each version of the data."""
    workspace, counts = Workspace.open(home), Counter()
    long_open = Database(workspace)
    while not stop.is_set():
        for number, question in enumerate([*QUERIES, *experiments]):
            try:
                database = long_open if number % 2 else None
                counts[_ask(workspace, database, question, truths)] += 1
            except NextstopError:
                counts["refused, with the cause"] += 1
            except BaseException as error:
                counts[f"TRACEBACK in {question}: {error!r}"[:300]] += 1
            sleep(0.5)
    results.put(counts)


def _ask(workspace, database, question, truths):
    if question in QUERIES:
        database = database or Database(workspace)
        found = groups(database, question)
        # All that one query shows must come from one version of the data.
        if not any(found.items() <= truth[question].items() for truth in truths):
            return f"WRONG answer to {question}"
        if len(found) == len(truths[0][question]):
            return "right"
        named = "right, with what is left out named"
        return named if database.warnings else f"WRONG: rows are missing from {question}"
    return "right" if lists(workspace, question) in [t[question] for t in truths] else "WRONG lists"
