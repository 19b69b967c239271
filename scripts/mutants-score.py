"""Scores a run of cargo-mutants against the list of survivors and their reasons."""

import sys
from collections import Counter
from pathlib import Path

UNSEEN = "unseen"
KINDS = {
    UNSEEN: "no client can see it",
    "allowed": "a client can see it, and it breaks nothing",
    "beyond": "it breaks a feature that the contract does not ask for",
    "missed": "it breaks the contract",
}


def read_survivors(path: Path) -> dict[str, str]:
    """A line `KIND: reason` holds for the indented mutants below it."""
    kinds = {}
    kind = ""
    for line in path.read_text().splitlines():
        if line.startswith(" "):
            kinds[line.strip()] = kind
        elif line and not line.startswith("#"):
            kind = line.partition(":")[0]
            if kind not in KINDS:
                sys.exit(f"{path}: {kind!r} is none of {', '.join(KINDS)}")
    return kinds


def read_outcome(folder: Path, *names: str) -> set[str]:
    paths = [folder / f"{name}.txt" for name in names]
    lines = (line for path in paths if path.exists() for line in path.read_text().splitlines())
    return {line.removeprefix("reference/server/src/") for line in lines}


def main(outcomes: Path, survivors: Path) -> None:
    kinds = read_survivors(survivors)
    caught = read_outcome(outcomes, "caught", "timeout")
    survived = read_outcome(outcomes, "missed")
    if unexplained := sorted(survived - kinds.keys()):
        sys.exit("\n".join([f"strengthen a check, or give a reason in {survivors}:", *unexplained]))
    counts = Counter(kinds[mutant] for mutant in survived)
    visible = len(caught) + len(survived) - counts[UNSEEN]
    wrong = len(caught) + counts["missed"]
    print("| mutants | number |\n|---|--:|")
    print(f"| do not compile | {len(read_outcome(outcomes, 'unviable'))} |")
    print(f"| caught | {len(caught)} |")
    for kind, meaning in KINDS.items():
        print(f"| survive: {meaning} | {counts[kind]} |")
    score = len(caught) / max(visible, 1)
    verdict = "met" if score >= 0.97 else "**missed**"
    print(f"\nCaught, of those that a client can see: {score:.1%} (at least 97%: {verdict}).")
    print(f"Of those that break the contract: {len(caught) / max(wrong, 1):.1%}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
