"""The baseline level of Kubernetes' Pod Security Standards, for a pod template as JSON. Pure."""

from collections.abc import Callable, Iterator
from typing import Any

from scheduler.manifests.meta import Json, ManifestError

#: RDMA needs it, to pin memory.
IPC_LOCK = "IPC_LOCK"
_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
_SELINUX_TYPES = ("container_t", "container_init_t", "container_kvm_t", "container_engine_t")
_PROFILES = ("RuntimeDefault", "Localhost")
_IPV4_SYSCTLS = (
    *("ip_local_port_range", "ip_local_reserved_ports", "ip_unprivileged_port_start", "ping_group_range"),
    *("tcp_fin_timeout", "tcp_keepalive_intvl", "tcp_keepalive_probes", "tcp_keepalive_time", "tcp_syncookies"),
    *("tcp_rmem", "tcp_wmem"),
)
_SYSCTLS = ("kernel.shm_rmid_forced", *(f"net.ipv4.{name}" for name in _IPV4_SYSCTLS))
_APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"
_HANDLERS = ("livenessProbe", "readinessProbe", "startupProbe", "lifecycle.postStart", "lifecycle.preStop")

#: A dotted path, in which `[]` stands for each item of a list, and the values that it may have when it is set.
Rules = dict[str, tuple[object, ...]]

_CONTEXT: Rules = {
    "securityContext.windowsOptions.hostProcess": (False,),
    "securityContext.appArmorProfile.type": _PROFILES,
    "securityContext.seccompProfile.type": _PROFILES,
    "securityContext.seLinuxOptions.type": _SELINUX_TYPES,
    "securityContext.seLinuxOptions.user": (),
    "securityContext.seLinuxOptions.role": (),
}
_CONTAINER: Rules = {
    **_CONTEXT,
    "securityContext.privileged": (False,),
    "securityContext.capabilities.add[]": _CAPABILITIES,
    "securityContext.procMount": ("Default",),
    "ports[].hostPort": (0,),
    **{f"{handler}.{action}.host": () for handler in _HANDLERS for action in ("httpGet", "tcpSocket")},
}
_POD: Rules = {
    **_CONTEXT,
    **dict.fromkeys(("hostNetwork", "hostPID", "hostIPC"), (False,)),
    "volumes[].hostPath": (),
    "securityContext.sysctls[].name": _SYSCTLS,
    **{
        f"{group}[].{path}": allowed
        for group in ("containers", "initContainers", "ephemeralContainers")
        for path, allowed in _CONTAINER.items()
    },
}


def baseline_problems(template: Json, field: str, capabilities: tuple[str, ...] = ()) -> Iterator[ManifestError]:
    """It may add those `capabilities` too."""
    for path, usual in _POD.items():
        allowed = (*usual, *capabilities) if usual is _CAPABILITIES else usual
        for found, value in values_at(template, f"spec.{path}", field):
            if value not in allowed:
                yield _forbidden(found, value, allowed)
    for found, value in annotations_at(template, field, lambda key: key.startswith(_APP_ARMOR)):
        if value and value != "runtime/default" and not str(value).startswith("localhost/"):
            yield _forbidden(found, value, ("runtime/default", "localhost/<profile>"))


def values_at(value: Any, path: str, field: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that is set at a path of `Rules`, with its own path below `field`."""
    if not path:
        if value not in (None, ""):
            yield field.lstrip("."), value
        return
    step, _, rest = path.partition(".")
    key = step.removesuffix("[]")
    inner = value.get(key) if isinstance(value, dict) else None
    if key == step:
        yield from values_at(inner, rest, f"{field}.{key}")
    elif isinstance(inner, list):
        for index, item in enumerate(inner):
            yield from values_at(item, rest, f"{field}.{key}[{index}]")


def annotations_at(document: Json, field: str, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Any]]:
    for found, annotations in values_at(document, "metadata.annotations", field):
        if isinstance(annotations, dict):
            yield from ((f"{found}.{key[:320]}", value) for key, value in annotations.items() if wanted(key))


def _forbidden(field: str, value: object, allowed: tuple[object, ...]) -> ManifestError:
    if value == IPC_LOCK:
        return ManifestError(
            field, f"your tenant's jobs may not add {IPC_LOCK}; remove it, or ask an admin to allow it"
        )
    names = [each for each in allowed if isinstance(each, str)]
    what, advice = (f"{value!r:.64}", f", or use one of {', '.join(names)}") if names else ("this", "")
    return ManifestError(field, f"the baseline Pod Security rules forbid {what}; remove it{advice}")
