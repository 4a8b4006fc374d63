import sys

from mrc_conformance.cli import main

sys.exit(main())
