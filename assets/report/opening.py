"""The report's first three sentences: what to use, how much better it is, and how sure that is.

No sentence holds an experiment against one of another track.
"""

from typing import NamedTuple

from ...models.evaluation import LEAST_USERS, Interval
from .choice import Choice, usable_boards
from .comparison import Board, Comparison
from .tracks import Track
from .verdict import FEW_USERS


class Opening(NamedTuple):
    what: str
    how_much: str
    how_sure: str


class _Contest(NamedTuple):
    """An experiment, and the `other` one of its track that it is held against."""

    board: Board
    name: str
    other: str


def opening(comparison: Comparison, choice: Choice) -> Opening:
    if choice.entry is None:
        return Opening(
            _nothing_to_use(comparison, choice),
            "So no gain over a simple baseline is claimed.",
            "Nor is there a difference to be sure of.",
        )
    name, board = choice.entry.name, comparison.boards[choice.entry.track]
    what = _what(comparison, choice, name, board)
    if contest := _contest(comparison, name, board):
        return Opening(what, _how_much(comparison, contest, name), _how_sure(comparison, contest))
    if name not in comparison.means:
        return Opening(
            what,
            "It has no test score, since every test event is a repeat visit and repeats is false.",
            "Set repeats = true to learn how good it is.",
        )
    if len(board.names) > 1:
        why, remedy = "no rival can be picked without validation", "Add validation events"
    else:
        why = "nothing else has run" + " on its track" * (len(comparison.boards) > 1)
        remedy = "Run a second experiment beside it"
    return Opening(
        what,
        f"It has {_score(comparison, name)}, but {why}, so no gain can be stated.",
        f"{remedy} to learn whether that is good.",
    )


def _nothing_to_use(comparison: Comparison, choice: Choice) -> str:
    if not comparison.entries:
        why = "No experiment has a fresh result yet"
    elif not comparison.means:
        why = "Every test event is a repeat visit, and repeats is false"
    elif not usable_boards(comparison):
        why = "Only oracles have run, and they cannot answer a real request"
    else:
        why = "There are no validation events to choose by"
    serving = (
        f", and the champion {choice.champion.name} goes on serving" if choice.champion else ""
    )
    return f"{why}, so this report recommends no model{serving}."


def _what(comparison: Comparison, choice: Choice, name: str, board: Board) -> str:
    entry, why = comparison.entries[name], _merit(comparison, choice, name, board)
    if choice.serves:
        return f"Use {entry.title}, the champion, {why}{_without_time(comparison, board)}."
    if choice.champion:
        pinned = "pinned " * choice.pinned
        return (
            f"Of the models measured here, use {entry.title}, {why}; requests still go to the "
            f"{pinned}champion {choice.champion.name}, whose weights this report does not measure."
        )
    if not entry.trained[0].facts["has_weights"]:
        return f"Use {entry.title}, {why}; it came without its weights, so retrain it to serve it."
    return f"Use {entry.title}, {why}; no model is the champion yet."


def _merit(comparison: Comparison, choice: Choice, name: str, board: Board) -> str:
    """Why this experiment is the one to use, as a clause that follows its name."""
    if board.leader is None or name not in comparison.valid:
        return "which has no validation score to be judged by"
    several = len(comparison.boards) > 1 or board.track.name != "history"
    told = _told(board.track)
    if board.rival is None:
        return "which is the only model here" + f" that is {told}" * several
    if comparison.valid[name] < comparison.valid[board.leader]:
        pinned = "which is pinned " * choice.pinned
        return f"{pinned}although {board.leader} did better on validation"
    tied = comparison.valid[board.rival] == comparison.valid[board.leader]
    best = "tied for first place" if tied else "did best"
    return f"which {best} on validation" + f" among the models that are {told}" * several


def _told(track: Track) -> str:
    if track.name == "history":
        return "told only the user's history"
    ahead = f" {track.lead_minutes} minutes ahead" * bool(track.lead_minutes)
    return f"told the time of the request{ahead}"


def _without_time(comparison: Comparison, board: Board) -> str:
    plain = comparison.boards.get(Track("history"))
    if plain is None or plain is board or plain.leader is None:
        return ""
    return f"; without the time, use {plain.leader}"


def _contest(comparison: Comparison, name: str, board: Board) -> _Contest | None:
    """The chosen experiment against its track's reference, or else another track's leader."""
    leaders = [(each, each.leader) for each in usable_boards(comparison) if each.leader]
    for each, subject in [(board, name), *leaders]:
        other = each.reference
        if other == subject:
            other = each.rival if each.leader == subject else each.leader
        if other and {(subject, other), (other, subject)} & each.differences.keys():
            return _Contest(each, subject, other)
    return None


def _score(comparison: Comparison, name: str) -> str:
    return f"a test {comparison.measure} of {comparison.means[name]:.4f}"


def _how_much(comparison: Comparison, contest: _Contest, chosen: str) -> str:
    board, name, other = contest
    ours, theirs = comparison.means[name], comparison.means[other]
    is_baseline = {each: comparison.entries[each].recipe.model.baseline for each in (name, other)}
    subject = "It is itself a simple baseline, and" if is_baseline[name] else "It"
    if name != chosen:
        called = "the simple baseline " * is_baseline[name] + name
        subject = f"Nothing else has run on its track, but on the track {board.track}, {called}"
    if is_baseline[other] and other == board.reference:
        role = "the best simple baseline" if board.leader else "a simple baseline"
        role += " on its track" * (len(comparison.boards) > 1)
    else:
        role = "the best on validation" if other == board.leader else "the runner-up"
        if not is_baseline[name]:
            role += f" (no baseline has run{' on its track' * (len(comparison.boards) > 1)})"
    if ours == theirs:
        step = "the same as"
    else:
        size = f"{abs(ours / theirs - 1):.1%}" if theirs else f"{ours:.4f}"
        step = f"{size} {'above' if ours > theirs else 'below'}"
    return f"{subject} has {_score(comparison, name)}, {step} the {theirs:.4f} of {other}, {role}."


def _how_sure(comparison: Comparison, contest: _Contest) -> str:
    bounds, users = _interval(contest), comparison.users
    if bounds is None:
        sure = (
            f"Too few users were tested to tell whether that would hold again: {users}, where an "
            f"interval needs {LEAST_USERS}"
        )
    else:
        if not bounds.sign:
            sure = "Any difference between them may be chance"
        elif users < FEW_USERS:
            sure = "That difference looks real, but so few users make it look surer than it is"
        else:
            sure = "That difference is unlikely to be chance"
        span = f"{bounds.low:+.4f} to {bounds.high:+.4f}".replace("-", "−")
        sure += f": over {users:,} users, its 95% interval is {span}"
    entries = (comparison.entries[name] for name in (contest.name, contest.other))
    if once := [entry.name for entry in entries if entry.recipe.trains and len(entry.seeds) == 1]:
        were = "were each" if len(once) > 1 else "was"
        sure += f"; {' and '.join(once)} {were} trained with one seed, and another may differ"
    return f"{sure}."


def _interval(contest: _Contest) -> Interval | None:
    """The leaderboard's own interval of the difference, turned round if need be."""
    board, name, other = contest
    turned = (name, other) not in board.differences
    *_, low, high = board.differences[(other, name) if turned else (name, other)]
    if low is None or high is None:
        return None
    return Interval(0 - high, 0 - low) if turned else Interval(low, high)
