import sys

from ssol.cli.main import main

sys.exit(main())
