"""Which writes a policy or a webhook hears of."""

from scheduler.manifests.meta import Json


def writes_rule(group: str, *plurals: str) -> Json:
    """Creations and updates in any version, with the API server's defaults written out."""
    return {
        "apiGroups": [group],
        "apiVersions": ["*"],
        "resources": list(plurals),
        "operations": ["CREATE", "UPDATE"],
        "scope": "*",
    }
