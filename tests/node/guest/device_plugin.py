"""Offers the kubelet two made-up GPUs. A container gets a device file for each of its own, and their ids.

The few messages have only strings and other messages as fields, so they are encoded here and need no schema.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

FOLDER = Path("/var/lib/kubelet/device-plugins")
SOCKET = "made-up.sock"
GPUS = (b"gpu0", b"gpu1")


def field(number, *parts):
    value = b"".join(parts)
    size, length = len(value), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + value


def values(message):
    """Of a message with one repeated field, each value shorter than 128 bytes."""
    while message:
        end = 2 + message[1]
        yield message[2:end]
        message = message[end:]


def list_and_watch(request, context):
    yield b"".join(field(1, field(1, gpu), field(2, b"Healthy")) for gpu in GPUS)
    threading.Event().wait()


def grant(gpus):
    variable = field(1, field(1, b"MADE_UP_GPUS"), field(2, b",".join(gpus)))
    devices = (field(3, field(1, b"/dev/", gpu), field(2, b"/dev/zero"), field(3, b"rw")) for gpu in gpus)
    return field(1, variable, *devices)


def allocate(request, context):
    return b"".join(grant(sorted(values(container))) for container in values(request))


def main():
    while not (FOLDER / "kubelet.sock").exists():
        time.sleep(1)
    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
    }
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
    server.add_insecure_port(f"unix://{FOLDER / SOCKET}")
    server.start()
    kubelet = grpc.insecure_channel(f"unix://{FOLDER}/kubelet.sock", [("grpc.default_authority", "localhost")])
    request = field(1, b"v1beta1") + field(2, SOCKET.encode()) + field(3, b"nvidia.com/gpu")
    kubelet.unary_unary("/v1beta1.Registration/Register")(request, wait_for_ready=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
