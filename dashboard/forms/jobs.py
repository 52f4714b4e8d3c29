"""A new job, as a simple form or as YAML. They only parse: the rules are the service's."""

import json
import re
from typing import Any

from django import forms
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.http import QueryDict

from controlplane.selectors.gpu_models import GpuModel, gpu_model
from controlplane.selectors.workloads.places import Places
from controlplane.services.model_names import model_names, parse_model
from controlplane.services.quantities import parse_amount
from controlplane.services.workloads.simple_jobs import SimpleJob, framework_problems
from controlplane.services.workloads.submissions import MAX_MANIFEST_BYTES, parse_manifest
from dashboard.forms.base import ServiceForm, keyed_messages, name_input, yaml_input
from scheduler.manifests.amounts import CPU, MEMORY
from scheduler.manifests.kinds import JOB
from scheduler.manifests.names import EXPECTED_RUNTIME, GPU, MAX_RUNTIME
from scheduler.workloads.validation import MAX_PODS

_FRAMEWORKS = {"": "None", "pytorch": "PyTorch", "tensorflow": "TensorFlow", "mpi": "MPI", "ray": "Ray"}
#: The form's field for the end of a path in the manifest.
_FIELD_OF_PATH = {
    r"metadata\.name|tasks\[\d+\]\.name": "name",
    r"\.namespace": "namespace",
    rf"{MAX_RUNTIME}\]": "time_limit",
    rf"{EXPECTED_RUNTIME}\]": "expected_runtime",
    r"\.queue": "queue",
    r"\.image": "image",
    r"\.replicas|\.tasks": "replicas",
    r"\.minAvailable": "minimum",
    re.escape(GPU): "gpus",
    rf"\.{CPU}": "cpu",
    rf"\.{MEMORY}": "memory",
    r"\.priorityClassName": "priority_class",
    r"\.plugins\.\w+": "framework",
}
_EXAMPLE = f"""\
apiVersion: {JOB.api_version}
kind: Job
metadata:
  name: hello
  namespace: {{namespace}}
spec:
  queue: {{queue}}
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: busybox
              command: [sleep, "60"]
              resources:
                limits:
                  {GPU}: 1
"""


def _text(help_text: str = "", *, placeholder: str = "", **options: Any) -> forms.CharField:
    return forms.CharField(help_text=help_text, widget=name_input(placeholder), **options)


class SimpleJobForm(forms.Form):
    name = _text("Lower-case letters, digits and “-”.")
    namespace = _text()
    queue = forms.CharField(widget=forms.Select)
    priority_class = _text(placeholder="none", required=False)
    image = _text(placeholder="pytorch/pytorch:latest")
    command = _text("Run by sh -c.", placeholder="the image's own", required=False)
    framework = forms.ChoiceField(
        choices=list(_FRAMEWORKS.items()), required=False, help_text="Its plugin tells the pods how to find each other."
    )
    replicas = forms.IntegerField(
        initial=1, min_value=1, max_value=MAX_PODS, help_text="Pods in all, with the framework's master or head."
    )
    minimum = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=MAX_PODS,
        widget=forms.NumberInput(attrs={"placeholder": "all"}),
        help_text="No pod starts until this many can.",
    )
    gpus = forms.IntegerField(label="GPUs", initial=1, min_value=0, max_value=10**6, required=False)
    gpu_model = forms.CharField(label="GPU model", required=False)
    cpu = _text(label="CPU", placeholder="4 or 500m", required=False)
    memory = _text(placeholder="16Gi", required=False)
    time_limit = _text("Such as 90m or 3d. It is ended after this.", placeholder="the queue's", required=False)
    expected_runtime = _text(
        "Helps to tell when others start. It ends nothing.",
        label="Expected run time",
        placeholder="unknown",
        required=False,
    )

    _SECTIONS = {
        "Job": ("name", "namespace", "queue", "priority_class"),
        "What it runs": ("image", "command", "framework", "replicas", "minimum"),
        "How long": ("time_limit", "expected_runtime"),
        "Each pod asks for": ("gpus", "gpu_model", "cpu", "memory"),
    }

    def __init__(self, data: QueryDict | None, *, places: Places) -> None:
        super().__init__(data, initial={"namespace": places.namespace, "queue": places.queue})
        self._offer("queue", places.queues)
        self._models = model_names()
        self._offer("gpu_model", {"": "Any"} | {name: name for name in self._models})
        if places.namespaces is not None:
            self._offer("namespace", {name: name for name in places.namespaces})
        if places.priority_classes is not None:
            self._offer("priority_class", {"": "None"} | {name: name for name in places.priority_classes})

    def _offer(self, name: str, labels: dict[str, str]) -> None:
        """What was chosen stays on offer, so that a refusal shows beside it."""
        chosen = self[name].value() or ""
        self.fields[name].widget = forms.Select(choices=list((labels | {chosen: labels.get(chosen, chosen)}).items()))

    def sections(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [(title, [self[name] for name in names]) for title, names in self._SECTIONS.items()]

    def clean_gpu_model(self) -> GpuModel | None:
        if not (text := self.cleaned_data["gpu_model"]):
            return None
        if "gpus" not in self.errors and not self.cleaned_data["gpus"]:
            raise ValidationError("The pods ask for no GPUs. Ask for some, or choose Any.")
        return gpu_model(parse_model(text, self._models))

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        for resource in (CPU, MEMORY):
            try:
                parse_amount(resource, data.get(resource) or "0")
            except ValidationError as error:
                self.add_error(resource, error)
        for field, problem in framework_problems(data.get("framework"), data.get("command"), data.get("replicas")):
            self.add_error(field, problem)
        return data

    def documents(self) -> object:
        return SimpleJob(**self.cleaned_data).manifest()

    def refuse(self, error: ValidationError) -> None:
        for path, message in keyed_messages(error):
            field = next((name for end, name in _FIELD_OF_PATH.items() if re.search(f"(?:{end})$", path)), None)
            # Each task repeats the same container, and so its mistakes.
            if not field:
                self.add_error(None, _located(path, message))
            elif (sentence := message[0].upper() + message[1:]) not in self.errors.get(field, ()):
                self.add_error(field, sentence)


class ExtensionForm(ServiceForm):
    by = _text("Such as 30m, 2h or 1d. It may go past the queue's longest run.", label="Extend by")


class YamlJobForm(forms.Form):
    manifest = forms.CharField(
        strip=False,
        widget=yaml_input(rows=22),
        help_text=f"One Volcano Job, as YAML or JSON, of at most {MAX_MANIFEST_BYTES // 1024} KiB.",
    )

    def __init__(self, data: QueryDict | None, *, places: Places) -> None:
        example = _EXAMPLE.format(namespace=json.dumps(places.namespace), queue=json.dumps(places.queue))
        super().__init__(data, initial={"manifest": example})

    def clean_manifest(self) -> list[Any]:
        return parse_manifest(self.cleaned_data["manifest"])

    def documents(self) -> object:
        return self.cleaned_data["manifest"]

    def refuse(self, error: ValidationError) -> None:
        for path, message in keyed_messages(error):
            self.add_error("manifest", _located(path, message))


def _located(path: str, message: str) -> str:
    return message if path == NON_FIELD_ERRORS else f"{path}: {message}"
