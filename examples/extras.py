"""The packages that some examples need, and poolnn does not."""

import sys
from importlib.util import find_spec


def require(package: str) -> None:
    """End the example with one line if `package` is not installed."""
    if find_spec(package) is None:
        sys.exit(f"skipped: {package} is not installed. In a clone, run: pip install '.[examples]'")
