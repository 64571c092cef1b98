"""How long `%load_ext calliope` takes beside `import pandas`, each in a new IPython."""

import statistics
import subprocess
import sys

ROUNDS = 5
TIMER = """
import sys, time
from IPython import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell("pass")
started = time.perf_counter()
shell.run_cell(sys.argv[1]).raise_error()
print(time.perf_counter() - started)
"""


def main() -> None:
    cells = ("%load_ext calliope", "import pandas")
    rounds = [
        [float(subprocess.check_output([sys.executable, "-c", TIMER, cell])) for cell in cells] for _ in range(ROUNDS)
    ]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"{cells[0]}: {ours * 1000:.0f} ms; {cells[1]}: {theirs * 1000:.0f} ms; ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
