"""`python -m controlplane.cli` is `pumice`."""

from controlplane.cli import main

main(prog_name="pumice")
