"""`python -m benchmarks [NAME ...]` runs the benchmarks named, or all, each in a fresh process."""

import subprocess
import sys
from pathlib import Path

HELPERS = {
    "__init__",
    "__main__",
    "timing",
    "peers",
    "peers_multivariate",
    "corner_inputs",
    "feature_cases",
    "real_nulls",
    "planted_cohorts",
    "peers_maps",
    "forecast_jobs",
}

for name in sys.argv[1:] or sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - HELPERS):
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
