"""Write the files that follow from the families of layers. `make stubs` runs this."""

import sys
import types
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1] / "poolnn"


def main() -> None:
    # The file that is there now may import a family that is gone, and poolnn would not load.
    sys.modules["poolnn._ranks"] = types.ModuleType("poolnn._ranks")
    from tools.generated_files import generated

    for name, text in generated().items():
        (PACKAGE / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
