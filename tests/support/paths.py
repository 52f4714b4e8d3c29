"""Where the repository and other projects' test data are."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
