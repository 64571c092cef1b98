"""`python -m calliope` is the `calliope-agents` command."""

from calliope.cli import main

if __name__ == "__main__":
    main(prog_name="calliope-agents")
