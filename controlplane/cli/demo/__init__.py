"""A made-up GPU cluster with a steady stream of jobs, for `pumice up --demo`."""

from controlplane.cli.demo.driver import Demo

__all__ = ["Demo"]
