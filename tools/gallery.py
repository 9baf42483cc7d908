"""Rewrites the problems and the code that examples/README.md shows beside each picture. `make examples` runs it."""

import re
import runpy
import textwrap
from pathlib import Path

import cvxpy as cp

import reformulate as rf

EXAMPLES = Path(__file__).parent.parent / "examples"
PAGE = EXAMPLES / "README.md"


def listing(result: rf.Result) -> str:
    """The problem behind a result, as it was typed and as convex code."""
    statement = result.certificate.statement
    sense = cp.Minimize if statement.sign > 0 else cp.Maximize
    problem = cp.Problem(sense(statement.objective), list(statement.constraints))
    for parameter in problem.parameters():
        parameter.value = statement.parameters[parameter.id]
    reformulation = rf.reformulate(problem, [step.name for step in result.steps])
    before = re.search(r"     before:  (.*?)\n     \w", reformulation.explain(), re.DOTALL)
    typed = f"As typed:\n\n```text\n{textwrap.dedent(14 * ' ' + before[1])}\n```\n\n"
    try:
        return f"{typed}As convex code:\n\n```python\n{reformulation.code()}```\n"
    except rf.NoReformulation:
        return f"{typed}Its method needs no convex problem.\n"


def main() -> None:
    page = PAGE.read_text("utf-8")
    for script in sorted(EXAMPLES.glob("*.py")):
        result = runpy.run_path(str(script), run_name="__main__")["result"]
        picture = f"(pictures/{script.stem}.png)\n"
        before, after = page.split(picture)
        next_heading = re.search(r"\n##+ |\Z", after)
        page = f"{before}{picture}\n{listing(result)}{after[next_heading.start() :]}"
    PAGE.write_text(page, "utf-8")


if __name__ == "__main__":
    main()
