import sys

from shieldbench.cli import main

sys.exit(main())
