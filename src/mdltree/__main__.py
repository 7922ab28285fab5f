"""`python -m mdltree` is the `mdltree` command."""

from mdltree.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
