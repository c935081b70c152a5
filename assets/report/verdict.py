"""Says in plain words which experiment won, by how much, and how surely."""

from collections.abc import Iterator

from ...models.evaluation import LEAST_USERS, Interval
from .choice import usable_boards
from .comparison import Board, Comparison

FEW_USERS = 30


def verdict(comparison: Comparison) -> str:
    """One paragraph for each track but that of oracles, and then what makes them all less sure."""
    if not comparison.entries:
        return "No experiment has a fresh result yet."
    if not comparison.means:
        return (
            "Nothing can be compared: repeats is false, and every test event is at an item that "
            "its user had visited before. Set repeats = true."
        )
    if not (boards := usable_boards(comparison)):
        return "Only oracles have run, and an oracle is never named the winner."
    if not comparison.valid:
        return "There are no validation events, so no winner is picked: test events pick nothing."
    is_plain = [board.track.name for board in boards] == ["history"]
    paragraphs = [
        ("" if is_plain else f"Track {board.track}: ") + _winner(comparison, board)
        for board in boards
    ]
    caveats = " ".join(_caveats(comparison, boards))
    return (" " if is_plain else "\n").join(filter(None, [*paragraphs, caveats]))


def _winner(comparison: Comparison, board: Board) -> str:
    leader, rival, reference, measure = (
        board.leader,
        board.rival,
        board.reference,
        comparison.measure,
    )
    assert leader is not None and reference is not None
    score = f"a test {measure} of {comparison.means[leader]:.4f}"
    if len(measure.slices) > 1:
        score += f", as the mean of {' and '.join(measure.slices)}"
    if rival is None:
        where = " on this track" * (len(comparison.boards) > 1)
        return f"{leader} has {score}. Run a second experiment{where} to have something to compare."
    sentences = [f"{comparison.entries[leader].title} does best on validation, and has {score}."]
    if comparison.entries[leader].recipe.model.baseline:
        sentences[0] = f"The baseline {sentences[0]}"
    if leader == reference:
        sentences.append(_against(board, f"On test the runner-up, {rival},", rival, leader, "it"))
    else:
        baseline = f"the best baseline, {reference}"
        sentences.append(_against(board, "On test it", leader, reference, baseline))
        if rival != reference:
            sentences.append(_against(board, "It", leader, rival, f"the runner-up, {rival}"))
    return " ".join(sentences)


def _caveats(comparison: Comparison, boards: list[Board]) -> Iterator[str]:
    contested = [board for board in boards if board.rival]
    if not contested:
        return
    if len(boards) < len(comparison.boards):
        yield "Oracles are left out of this."
    if not comparison.has_intervals:
        yield (
            f"There are too few users to tell whether a difference is real: {comparison.users}, "
            f"where an interval needs {LEAST_USERS}."
        )
    elif comparison.users < FEW_USERS:
        yield f"With only {comparison.users} users, these intervals are too narrow."
    finalists = (comparison.entries[n] for b in contested for n in (b.leader, b.rival) if n)
    if any(entry.recipe.trains and len(entry.seeds) == 1 for entry in finalists):
        yield "This rests on one seed; --seeds 3 shows how much training varies."


def _against(board: Board, subject: str, name: str, other: str, called: str) -> str:
    step, gain, low, high = board.differences[name, other]
    size = f"{abs(step):.4f}" + ("" if gain is None else f" ({abs(gain):.1%})")
    lead = f"{subject} is {size} {'behind' if step < 0 else 'ahead of'} {called}"
    if low is None or high is None:
        return f"{lead}."
    sure = "a clear difference" if Interval(low, high).sign else "a difference that may be chance"
    return f"{lead}: {sure} (95% interval {low:+.4f} to {high:+.4f})."
