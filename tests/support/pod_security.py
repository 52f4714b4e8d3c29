"""Pod templates on both sides of the baseline Pod Security rules."""

from tests.support.submissions import pod_spec

_MAIN = "spec.containers[0]"
_APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/main"


def _pod(**spec):
    return {"spec": pod_spec(**spec)}


def _secured(**context):
    return _pod(container={"securityContext": context})


_SAFE_SYSCTLS = [
    "kernel.shm_rmid_forced",
    *(f"net.ipv4.{each}" for each in ("ip_local_port_range", "ip_local_reserved_ports", "ip_unprivileged_port_start")),
    *(f"net.ipv4.tcp_{each}" for each in ("fin_timeout", "keepalive_intvl", "keepalive_probes", "keepalive_time")),
    *(f"net.ipv4.{each}" for each in ("ping_group_range", "tcp_syncookies", "tcp_rmem", "tcp_wmem")),
]
_SAFE_CAPABILITIES = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP"

ALLOWED = _pod(
    hostNetwork=False,
    volumes=[{"name": "shm", "emptyDir": {"medium": "Memory"}}],
    securityContext={
        "seccompProfile": {"type": "RuntimeDefault"},
        "seLinuxOptions": {"type": "container_engine_t", "level": "s0"},
        "sysctls": [{"name": name, "value": "1"} for name in _SAFE_SYSCTLS],
    },
    container={
        "ports": [{"containerPort": 80, "hostPort": 0}],
        "readinessProbe": {"httpGet": {"port": 80, "host": ""}},
        "securityContext": {
            "privileged": False,
            "runAsUser": 0,
            "capabilities": {"add": [*_SAFE_CAPABILITIES.split(), "SETUID", "SYS_CHROOT"]},
        },
    },
)

#: By the one field that is to blame.
FORBIDDEN = {
    **{f"spec.{field}": _pod(**{field: True}) for field in ("hostNetwork", "hostPID", "hostIPC")},
    "spec.volumes[0].hostPath": _pod(volumes=[{"name": "data", "hostPath": {"path": "/data"}}]),
    "spec.securityContext.sysctls[0].name": _pod(
        securityContext={"sysctls": [{"name": "kernel.msgmax", "value": "1"}]}
    ),
    "spec.securityContext.seccompProfile.type": _pod(securityContext={"seccompProfile": {"type": "Unconfined"}}),
    "spec.initContainers[0].securityContext.privileged": _pod(
        initContainers=[{"name": "init", "image": "busybox", "securityContext": {"privileged": True}}]
    ),
    f"{_MAIN}.securityContext.capabilities.add[1]": _secured(capabilities={"add": ["KILL", "IPC_LOCK"]}),
    f"{_MAIN}.securityContext.procMount": _secured(procMount="Unmasked"),
    f"{_MAIN}.securityContext.appArmorProfile.type": _secured(appArmorProfile={"type": "Unconfined"}),
    f"{_MAIN}.securityContext.seLinuxOptions.type": _secured(seLinuxOptions={"type": "spc_t"}),
    f"{_MAIN}.securityContext.seLinuxOptions.user": _secured(seLinuxOptions={"user": "system_u"}),
    f"{_MAIN}.securityContext.windowsOptions.hostProcess": _secured(windowsOptions={"hostProcess": True}),
    f"{_MAIN}.ports[0].hostPort": _pod(container={"ports": [{"containerPort": 80, "hostPort": 80}]}),
    f"{_MAIN}.livenessProbe.tcpSocket.host": _pod(
        container={"livenessProbe": {"tcpSocket": {"host": "db.example", "port": 80}}}
    ),
    f"metadata.annotations.{_APP_ARMOR}": _pod() | {"metadata": {"annotations": {_APP_ARMOR: "unconfined"}}},
}
