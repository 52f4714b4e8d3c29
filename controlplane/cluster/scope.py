"""The scope of this process. Its command sets that once, before anything else starts."""

from scheduler.manifests.scope import USUAL_SCOPE, Scope

_scope = USUAL_SCOPE


def use_scope(scope: Scope) -> None:
    global _scope
    _scope = scope


def current_scope() -> Scope:
    return _scope
