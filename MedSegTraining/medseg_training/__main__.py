"""`python -m medseg_training` is the `medseg` command, for `torchrun` and for a tree that is not installed."""

import sys

from medseg_attention.cli import main

from .cli import register

if __name__ == "__main__":
    sys.exit(main(plugins=[register]))
