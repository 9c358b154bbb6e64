"""`python -m streamnb`, which is the `streamnb` command."""

import sys

from streamnb.cli import main

sys.exit(main())
