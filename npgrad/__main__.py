"""`python -m npgrad`."""

import sys

from npgrad.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
