"""`python main.py` serves, with the `config.py` beside it. `python main.py doctor` and the other commands work too."""

import os
import sys
from pathlib import Path

from calliope.cli import main

if __name__ == "__main__":
    os.environ.setdefault("CALLIOPE_CONFIG", str(Path(__file__).with_name("config.py")))
    main(sys.argv[1:] or ["serve"])
