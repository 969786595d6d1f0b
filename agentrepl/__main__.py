import sys

from agentrepl.cli import main

sys.exit(main())
