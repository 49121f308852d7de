"""Where the benchmarks find the project and the outside data."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("HWSIM_DATA", ROOT.parent / "shared" / "data")).resolve()
