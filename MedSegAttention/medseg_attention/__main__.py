"""`python -m medseg_attention` is the `medseg` command."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
