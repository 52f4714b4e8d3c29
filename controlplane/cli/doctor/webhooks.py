"""Whether Pumice's webhooks are registered, and whether Volcano's are in the way."""

import base64
from collections.abc import Iterator
from datetime import UTC, datetime

from cryptography import x509

from controlplane.admission.registration import CONFIGURATION_NAME
from controlplane.cli.doctor import Note
from controlplane.cluster.listing import key_of, objects
from controlplane.cluster.port import Cluster
from controlplane.runtime.volcano import WEBHOOK_PREFIX
from scheduler.manifests.kinds import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS
from scheduler.manifests.meta import Json
from scheduler.reasons.base import counted

_START = "Start `pumice admission`, or `pumice up` with --webhook-url. It registers them itself."


def check_webhooks(cluster: Cluster) -> Iterator[Note]:
    """Raises ClusterError."""
    for kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
        found = {key_of(each): each for each in objects(cluster, kind)}
        if theirs := sorted(name for name in found if name.startswith(WEBHOOK_PREFIX)):
            yield Note(
                "warning",
                f"Pumice schedules nothing while Volcano has {counted(len(theirs), kind.name)}.",
                f"At the switch, save them and run `kubectl delete {kind.plural} {' '.join(theirs)}`.",
            )
        if not (hooks := found.get(CONFIGURATION_NAME, {}).get("webhooks")):
            message = f"Pumice has no {kind.name} yet, so a bad manifest is stored, and set aside when it is read."
            yield Note("warning", message, f"Nothing, until the switch. {_START}")
        elif not all(map(_is_trusted, hooks)):
            message = f"{kind.name} {CONFIGURATION_NAME} has no certificate authority that is valid now."
            yield Note("error", message, f"{_START} If Pumice is gone for good, run `pumice release`.")
        else:
            yield Note("ok", f"{kind.name} {CONFIGURATION_NAME} is registered.")


def _is_trusted(hook: Json) -> bool:
    try:
        authorities = x509.load_pem_x509_certificates(base64.b64decode(hook["clientConfig"].get("caBundle", "")))
    except ValueError:
        return False
    return any(each.not_valid_before_utc <= datetime.now(UTC) <= each.not_valid_after_utc for each in authorities)
