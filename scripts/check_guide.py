"""Follows docs/guide.md in a folder, and checks what it shows. Usage: check_guide.py GUIDE FOLDER

In a `console` block, each `$` line goes to a shell. The lines below it must be in its output, in
that order, where `…` stands for any text. A `diff` block is applied to the files.
"""

import re
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r"^```(console|diff)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def first_missing(shown: list[str], output: str) -> str | None:
    printed = iter(output.splitlines())
    for line in filter(str.strip, shown):
        pattern = ".*".join(map(re.escape, line.split("…")))
        if line.strip() != "…" and not any(re.fullmatch(pattern, it) for it in printed):
            return line
    return None


def follow(command: str, shown: list[str], folder: Path) -> Path:
    """Returns the folder that the command leaves the reader in."""
    print("$", command, flush=True)
    if command.startswith("cd "):
        return folder / command.removeprefix("cd ")
    ran = subprocess.run(
        command, shell=True, cwd=folder, capture_output=True, text=True, check=False
    )
    expected = int(any("does not conform" in line for line in shown))
    if ran.returncode != expected:
        sys.exit(f"{ran.stdout}{ran.stderr}\nit exited with {ran.returncode}, not {expected}")
    if missing := first_missing(shown, ran.stdout):
        sys.exit(f"{ran.stdout}\nthe guide shows this line, and the output lacks it:\n{missing}")
    return folder


def main(guide: Path, folder: Path) -> None:
    blocks = BLOCK.findall(guide.read_text())
    assert blocks, f"{guide} has nothing to follow"
    for kind, block in blocks:
        if kind == "diff":
            subprocess.run(["git", "apply"], input=block, cwd=folder, text=True, check=True)
            continue
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            folder = follow(command, shown, folder)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
