"""`pumice submit` and `pumice rerun`."""

import json
import shlex
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from controlplane.cli.client import naming, options
from controlplane.cli.client.rest import Json, Refused
from controlplane.cli.client.submitted import report
from controlplane.cli.terminal import printable

#: The server's limit on a body.
MOST_BYTES = 256 * 1024
#: The fields of the Job that the server makes from the flags, by the end of their paths.
_MADE_FROM = {
    "metadata.name": "name",
    "metadata.namespace": "namespace",
    "spec.queue": "queue",
    "spec.priorityClassName": "priority_class",
    "spec.minAvailable": "minimum",
    "max-runtime": "time_limit",
    "expected-runtime": "expected_runtime",
    "cpu": "cpu",
    "memory": "memory",
    "image": "image",
}

_dry_run = click.option("--dry-run", is_flag=True, help="Submit nothing: check it, and say whether it would start.")
_wait = click.option("--wait", is_flag=True, help="Wait for its end, say how it ended, and exit with its exit code.")


class _WithCommand(click.Command):
    """Keeps what follows `--` apart, so that none of a program's own flags is taken for one of Pumice's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        try:
            left = super().parse_args(ctx, args[:at])
        except click.NoSuchOption as error:
            if at == len(args):
                advice = "If it is your program's, put -- before the command."
                raise click.UsageError(f"{error.format_message()} {advice}", ctx) from None
            raise
        ctx.params["command"] = args[at + 1 :]
        return left


@click.command(cls=_WithCommand)
@click.argument("files", nargs=-1, type=click.Path(allow_dash=True, readable=False), metavar="[FILE | -- COMMAND...]")
@naming.namespace("The job's namespace.  [default: your only one]")
@click.option("--name", help="The job's name. With FILE, it replaces the manifest's.")
@click.option("--image", help="The container image.")
@click.option("--gpus", type=click.IntRange(0), metavar="N", help="GPUs for each pod.  [default: 0]")
@click.option("--model", "gpu_model", metavar="MODEL", help="The model of GPU, such as H100.  [default: any]")
@click.option("--pods", "replicas", type=click.IntRange(1), metavar="N", help="Pods in all.  [default: 1]")
@click.option("--min-pods", "minimum", type=click.IntRange(1), metavar="N", help="Start with so few.  [default: all]")
@click.option("--cpus", "cpu", metavar="N", help="CPUs for each pod, such as 8 or 500m.")
@click.option("--memory", metavar="SIZE", help="Memory for each pod, such as 64Gi.")
@click.option("--time", "time_limit", metavar="DURATION", help="Its time limit, such as 4h, 90m or 1-12:00:00.")
@click.option("--expected-time", "expected_runtime", metavar="DURATION", help="How long it is likely to run.")
@click.option("--framework", type=click.Choice(["pytorch", "tensorflow", "mpi", "ray"]), help="Wires its pods up.")
@click.option("--queue", help="Its queue.  [default: your team's]")
@click.option("--priority-class", help="A PriorityClass that your team may use.")
@options.labels("A label, by which `jobs` and `cancel` can pick it.")
@_dry_run
@_wait
@options.output
def submit(
    files: tuple[str, ...],
    command: list[str],
    namespace: str | None,
    name: str | None,
    labels: list[str],
    dry_run: bool,
    wait: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Submit a job, and say whether it starts, or why not and when.

    \b
    pumice submit job.yaml
    pumice submit --name train --image IMAGE --gpus 8 --time 4h -- python train.py

    FILE holds one Volcano Job, and - is standard input. COMMAND's words reach the program as they are. A COMMAND that
    is one quoted word is a line for `sh`.
    """
    _refuse_both(dry_run, wait)
    context = click.get_current_context()
    flags = {each.name or "": each.opts[0] for each in context.command.params}
    settings = {key: value for key, value in settings.items() if value is not None}
    marks = dict(each.split("=", 1) for each in labels)
    if files and (settings or command):
        extra = flags[next(iter(settings))] if settings else "a COMMAND"
        advice = "Put -- before the command." if "image" in settings else f"Set {extra} in the manifest."
        raise click.UsageError(f"{files[0]!r} is taken for a FILE, which does not go with {extra}. {advice}")
    if len(files) > 1:
        raise click.UsageError("Give one FILE at a time.")
    if files:
        api = options.connect()
        made = api.post("jobs/", _edited(_manifest(files[0]), namespace, name, marks), dry_run=dry_run)
    else:
        if not (name and settings.get("image")):
            raise click.UsageError("Give a FILE, or --name and --image.")
        api = options.connect()
        settings |= {"name": name, "command": command[0] if len(command) == 1 else shlex.join(command)}
        settings |= {"namespace": namespace} if namespace else {}
        settings |= {key: _duration(settings[key]) for key in ("time_limit", "expected_runtime") if key in settings}
        try:
            made = api.post("simple-jobs/", settings, dry_run=dry_run or bool(marks))
            if marks:
                made = api.post("jobs/", _edited(made["manifest"], None, None, marks), dry_run=dry_run)
        except Refused as error:
            raise _by_flag(error, flags | {"command": "COMMAND"}) from None
    report(api, made, dry_run=dry_run, wait=wait, as_json=as_json)


@click.command()
@naming.job
@naming.namespace()
@click.option("--name", help="The new job's name.  [default: a free one like the old]")
@_dry_run
@_wait
@options.output
def rerun(job: str, namespace: str | None, name: str | None, dry_run: bool, wait: bool, as_json: bool) -> None:
    """Submit a job again, even one that was deleted. The old one is left as it is.

    JOB is NAME or NAMESPACE/NAME.
    """
    _refuse_both(dry_run, wait)
    written, api = naming.as_written(job, namespace), options.connect()
    made = api.post(naming.located(api, written).route("rerun"), {"name": name} if name else {}, dry_run=dry_run)
    report(api, made, dry_run=dry_run, wait=wait, as_json=as_json)


def _refuse_both(dry_run: bool, wait: bool) -> None:
    if dry_run and wait:
        raise click.UsageError("--dry-run starts nothing to --wait for. Give one of them.")


def _duration(text: str) -> str:
    """Slurm's forms with a colon or days, as the server writes them. A bare number is left for it to refuse."""
    days, _, clock = text.rpartition("-")
    parts = clock.split(":")
    if not all(each.isdecimal() for each in (days or "0", *parts)) or len(parts) > 3 or not (days or parts[1:]):
        return text
    units = "ms" if len(parts) == 2 and not days else "hms"
    amounts = dict(zip(units, map(int, parts), strict=False))
    amounts["h"] = amounts.get("h", 0) + 24 * int(days or 0)
    return "".join(f"{amounts[unit]}{unit}" for unit in "hms" if amounts.get(unit)) or "0s"


def _manifest(file: str) -> Json:
    from controlplane.inputs.documents import InputError, decode_text, parse_documents

    shown = "standard input" if file == "-" else printable(file)
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as source:
            data = source.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise InputError(f"it is larger than the limit of {MOST_BYTES // 1024} KiB")
        if decode_text(data).startswith("#!"):
            raise InputError(
                'it is a script, not a Volcano Job. Run it with: --name NAME --image IMAGE -- "$(cat FILE)"'
            )
        documents = parse_documents(data)
        if len(documents) == 1 and isinstance(documents[0], dict) and isinstance(documents[0].get("items"), list):
            documents = documents[0]["items"]
        if len(documents) != 1 or not isinstance(documents[0], dict):
            raise InputError("it must hold one Volcano Job, with apiVersion, kind, metadata and spec")
        json.dumps(documents[0], allow_nan=False)
    except OSError as error:
        raise click.ClickException(f"Cannot read {shown}: {error.strerror}.") from None
    except InputError as error:
        raise click.ClickException(printable(f"{shown}: {error}")) from None
    except (TypeError, ValueError):
        raise click.ClickException(
            f"{shown}: it has a value that JSON lacks, such as a set or .inf. Quote it."
        ) from None
    return documents[0]


def _edited(job: Json, namespace: str | None, name: str | None, labels: Mapping[str, str]) -> bytes:
    """As YAML, in which a key such as `on` stays what it was read as, for the server to refuse."""
    import yaml

    meta = job.get("metadata") or {}
    if isinstance(meta, dict) and isinstance(own := meta.get("labels") or {}, dict):
        if namespace and (meta.get("namespace") or namespace) != namespace:
            raise click.UsageError(
                printable(f"The manifest names the namespace {meta['namespace']}, and --namespace another.")
            )
        given = {"namespace": namespace, "name": name, "labels": labels and {**own, **labels}}
        job = job | {"metadata": meta | {key: value for key, value in given.items() if value}}
    return yaml.safe_dump(job, sort_keys=False, allow_unicode=True).encode()


def _by_flag(error: Refused, flags: Mapping[str, str]) -> Refused:
    """The user typed flags, and has never seen the fields that they became."""
    lines = []
    for field, messages in error.fields.items():
        made_from = (setting for end, setting in _MADE_FROM.items() if field.rstrip("]\"'").endswith(end))
        flag = flags.get(field) or flags.get(next(made_from, "")) or field
        lines += [printable(f"{flag}: {message}") for message in messages]
    return Refused("\n".join(dict.fromkeys(lines))) if lines else error
