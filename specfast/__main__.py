"""python -m specfast"""

from specfast.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
