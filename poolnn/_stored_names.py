"""Modules that stored pickles name, and that no longer exist.

Format 1 pickled a function, such as a model's `partial(max_pool, ...)`, under the private module
that it was in. These aliases keep such files opening, and `tests/stored/format1.pickle` uses each.
"""

import sys

for _module in ("", ".adaptive", ".global_", ".unpool", ".windowed"):
    sys.modules[f"poolnn._functions{_module}"] = sys.modules["poolnn"]
