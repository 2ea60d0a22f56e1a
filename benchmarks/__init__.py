"""Race poolnn against its rivals. docs/performance.md has the method and the figures."""

import sys
from pathlib import Path

# The examples are scripts, and not a package.
sys.path.append(str(Path(__file__).parents[1] / "examples"))
