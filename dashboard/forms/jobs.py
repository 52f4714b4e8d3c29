"""A new job, as a simple form or as YAML. They only parse: the rules are the service's."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import yaml
from django import forms
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.http import QueryDict

from controlplane.db.accounts.models import User
from controlplane.selectors.workloads.places import Places
from controlplane.services.model_names import model_names
from controlplane.services.workloads.jobs import Submission, submit_job
from controlplane.services.workloads.simple_jobs import SimpleJob, submit_simple_job
from controlplane.services.workloads.submissions import MAX_MANIFEST_BYTES, parse_manifest
from dashboard.forms.base import ServiceForm, name_input, yaml_input
from scheduler.manifests.kinds import JOB
from scheduler.manifests.names import GPU
from scheduler.workloads.validation import MAX_PODS

_FRAMEWORKS = {"": "None", "pytorch": "PyTorch", "tensorflow": "TensorFlow", "mpi": "MPI", "ray": "Ray"}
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


class QueueSelect(forms.Select):
    """static/js/submit.js keeps the options in step with the namespace."""

    def __init__(self, choices: list[tuple[str, str]], places: Places, namespace: str) -> None:
        super().__init__(choices=choices)
        self._places, self._namespace = places, namespace

    def create_option(self, name: str, value: Any, *rest: Any, **options: Any) -> dict[str, Any]:
        option = super().create_option(name, value, *rest, **options)
        if (only := self._places.only_from.get(value)) is not None:
            is_foreign = self._namespace not in only and not option["selected"]
            option["attrs"] |= {"data-namespaces": " ".join(only), "hidden": is_foreign, "disabled": is_foreign}
        return option


class SimpleJobForm(ServiceForm):
    name = _text("Lower-case letters, digits and “-”.")
    namespace = _text()
    queue = forms.CharField(help_text="Of those that the namespace may use.")
    priority_class = _text(placeholder="none", required=False)
    image = _text(placeholder="pytorch/pytorch:latest")
    command = _text("Run by sh -c.", placeholder="the image's own", required=False)
    framework = forms.ChoiceField(
        choices=list(_FRAMEWORKS.items()),
        required=False,
        help_text="Tells the pods how to find each other, and ends the job if one fails.",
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

    def __init__(self, data: QueryDict | None, *, places: Places, typed: Mapping[str, str] | None = None) -> None:
        """`typed` is what it held when its tab was left."""
        super().__init__(data, initial={"namespace": places.namespace, "queue": places.queue, **(typed or {})})
        self.fields["queue"].widget = QueueSelect(
            self._choices("queue", places.queues), places, self["namespace"].value()
        )
        self._offer("gpu_model", {"": "Any"} | {name: name for name in model_names()})
        if places.namespaces is not None:
            self._offer("namespace", {name: name for name in places.namespaces})
        if places.priority_classes is not None:
            self._offer("priority_class", {"": "None"} | {name: name for name in places.priority_classes})

    def _offer(self, name: str, labels: dict[str, str]) -> None:
        self.fields[name].widget = forms.Select(choices=self._choices(name, labels))

    def _choices(self, name: str, labels: dict[str, str]) -> list[tuple[str, str]]:
        """What was chosen stays on offer, so that a refusal shows beside it."""
        chosen = self[name].value() or ""
        return list((labels | {chosen: labels.get(chosen, chosen)}).items())

    def sections(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [(title, [self[name] for name in names]) for title, names in self._SECTIONS.items()]

    def submit(self, actor: User, *, dry_run: bool) -> Submission:
        return submit_simple_job(actor=actor, job=SimpleJob(**self.cleaned_data), dry_run=dry_run)

    def documents(self) -> object:
        return SimpleJob(**self.cleaned_data).manifest()

    def draft(self) -> str:
        """The Job as YAML, from as much as is filled in. "" if it has neither a name nor an image yet."""
        self.is_valid()
        job = SimpleJob(**self.cleaned_data)
        if not (job.name or job.image or job.command):
            return ""
        try:
            manifest = job.manifest()
        except ValidationError:
            manifest = replace(job, gpu_model="").manifest()
        return yaml.safe_dump(manifest, sort_keys=False, allow_unicode=True)


class ExtensionForm(ServiceForm):
    by = _text("Such as 30m, 2h or 1d. It may go past the queue's longest run.", label="Extend by")


class YamlJobForm(ServiceForm):
    manifest = forms.CharField(
        strip=False,
        widget=yaml_input(rows=22),
        help_text=f"One Volcano Job, as YAML or JSON, of at most {MAX_MANIFEST_BYTES // 1024} KiB.",
    )

    def __init__(self, data: QueryDict | None, *, places: Places, text: str = "") -> None:
        example = _EXAMPLE.format(namespace=json.dumps(places.namespace), queue=json.dumps(places.queue))
        super().__init__(data, initial={"manifest": text or example})
        self._namespace = places.namespace

    def clean_manifest(self) -> list[Any]:
        return parse_manifest(self.cleaned_data["manifest"])

    def submit(self, actor: User, *, dry_run: bool) -> Submission:
        return submit_job(actor=actor, documents=self.documents(), dry_run=dry_run, namespace=self._namespace)

    def documents(self) -> object:
        return self.cleaned_data["manifest"]

    def refuse(self, key: str, message: str) -> None:
        self.add_error("manifest", message if key == NON_FIELD_ERRORS else f"{key}: {message}")


class JobTabs:
    """One of the two forms, and what was typed in the other. The YAML follows the form until it is edited."""

    def __init__(self, data: QueryDict | None, *, on_yaml: bool, places: Places) -> None:
        sent = data or QueryDict()
        typed = {name: str(sent[name]) for name in SimpleJobForm.base_fields if name in sent}
        text, drafted = (str(sent.get(name, "")).replace("\r\n", "\n") for name in ("manifest", "drafted"))
        self.on_yaml = on_yaml
        self.is_edited = bool(text.strip()) and _fingerprint(text) != drafted
        self.form: SimpleJobForm | YamlJobForm
        if "switch" not in sent:
            self.form = (YamlJobForm if on_yaml else SimpleJobForm)(data, places=places)
        elif on_yaml:
            shown = text if self.is_edited else SimpleJobForm(data, places=places).draft()
            self.form = YamlJobForm(None, places=places, text=shown)
        else:
            self.form = SimpleJobForm(None, places=places, typed=typed)
        if on_yaml and not (self.form.is_bound or self.is_edited):
            drafted = _fingerprint(self.form["manifest"].value())
        #: Whether the tab that was just opened lacks what was typed in the other.
        self.differ = self.is_edited and "switch" in sent
        #: For hidden inputs.
        self.kept = {"drafted": drafted} | (typed if on_yaml else {"manifest": text} if self.is_edited else {})


def _fingerprint(text: str) -> str:
    return hashlib.sha256(text.strip().encode(errors="replace")).hexdigest()[:16]
