"""A remedy's steps as shell commands."""

from scheduler.explain.answers import Step


def by_hand(step: Step) -> list[str]:
    return []
