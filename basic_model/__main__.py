import sys

from basic_model.cli import main

sys.exit(main())
