"""A mutation score for a person."""

from collections.abc import Iterator

from testgen.model.result import Score
from testgen.model.words import counted


def summary(score: Score | None) -> list[str]:
    if score is None:
        return []
    apart = {"with no witness": score.no_witness, "that can't run": score.cannot_run, "undecided": score.undecided}
    parts = [f"{score.witnessed} witnessed", *(f"{count} {what}" for what, count in apart.items() if count)]
    causes = ", ".join(f"{cause} {count}" for cause, count in score.causes.items())
    headline = f"no score: {counted(score.killed, 'mutant')} killed"
    if score.unsettled and score.killed:  # the quickest kills come first, so the part that is done would flatter
        least = 1000 * score.killed // (score.total - score.no_witness - score.cannot_run) / 10
        headline = f"at least {least:g}%: {score.killed} killed, and no time left for {score.unsettled}"
    elif score.witnessed and score.searched:
        percent = 1000 * score.killed // score.witnessed / 10  # rounded down, so that 100 means all
        headline = f"{percent:g}%: {score.killed} of {score.witnessed} witnessed mutants killed"
    searched = f"; the search had {counted(score.searched, 'input')}" if score.searched else ""
    return [f"{headline} ({causes})", f"{counted(score.total, 'mutant')}: {', '.join(parts)}{searched}"]


def survivors(score: Score | None) -> Iterator[str]:
    if score is None:
        return
    for mutant in score.each:
        if mutant.fate == "survived" or (mutant.fate == "undecided" and not (score.searched or score.unsettled)):
            yield f"  survived: {mutant.location}, {mutant.rule}"
            yield f"    - {mutant.before}"
            yield f"    + {mutant.after}"
            if mutant.witness:
                yield f"    witness: {mutant.witness}"
            yield f"    {mutant.evidence}"
