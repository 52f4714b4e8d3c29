"""The shapes of `explain.answers`, for the schema. The answers themselves are encoded by msgspec."""

from typing import Any, get_args

from rest_framework import serializers

from controlplane.offline.answer import Action
from controlplane.web.api.workloads.jobs import OutcomeSerializer, ReasonSerializer
from scheduler.explain.answers import Actor, Proof

ACTIONS, ACTORS, PROOFS = get_args(Action), get_args(Actor), get_args(Proof)


def _text(help_text: str = "", **options: Any) -> serializers.CharField:
    return serializers.CharField(allow_blank=True, help_text=help_text or None, **options)


class JobRefSerializer(serializers.Serializer[Any]):
    """Some pods of a job. The four names are empty for a job that you may not see."""

    namespace = _text()
    name = _text()
    group = _text()
    queue = _text()
    pods = serializers.IntegerField()
    gpus = serializers.IntegerField()


class PatchSerializer(serializers.Serializer[Any]):
    """It has one of `merge`, `create` and `delete`."""

    kind = _text()
    namespace = _text()
    name = _text()
    merge = serializers.JSONField(required=False, help_text="A JSON merge patch.")
    create = serializers.JSONField(required=False, help_text="A whole manifest.")  # type: ignore[assignment]
    delete = serializers.BooleanField(required=False)


class StepSerializer(serializers.Serializer[Any]):
    code = _text()
    message = _text()
    actor = serializers.ChoiceField(ACTORS)
    patches = PatchSerializer(many=True)
    resubmits = serializers.BooleanField()
    queue = _text("The queue whose amounts it raises.")
    amounts = serializers.DictField(child=serializers.CharField(), help_text="The new totals.")
    jobs = JobRefSerializer(many=True, help_text="Those to wait for.")
    ahead = JobRefSerializer(many=True, help_text="The waiting jobs that must have had their turn first.")
    until = serializers.IntegerField(allow_null=True, help_text="When the wait should be over, in Unix seconds.")


class RemedySerializer(serializers.Serializer[Any]):
    id = _text("It changes with the job, the steps and the victims.")
    message = _text()
    proof = serializers.ChoiceField(PROOFS)
    steps = StepSerializer(many=True)
    patches = PatchSerializer(many=True)
    evicts = JobRefSerializer(many=True)
    resubmits = serializers.BooleanField(help_text="Whether the job is deleted and submitted again.")
    who = _text("Who may apply it.")
    action = serializers.ChoiceField(ACTIONS, help_text="What posting its id does for you.")
    obstacle = _text("Why `action` is `none`.")
    by_hand = serializers.ListField(child=serializers.CharField(), help_text="Shell commands that do the same.")


class PlaceSerializer(serializers.Serializer[Any]):
    position = serializers.IntegerField()
    of = serializers.IntegerField()
    behind = JobRefSerializer(allow_null=True)
    rule = _text()
    message = _text()


class ExpectedStartSerializer(serializers.Serializer[Any]):
    earliest = serializers.DateTimeField(allow_null=True)
    likely = serializers.DateTimeField(allow_null=True)
    latest = serializers.DateTimeField(allow_null=True)
    basis = _text("What the range rests on, or why there is none.")


class ExplanationSerializer(serializers.Serializer[Any]):
    namespace = _text()
    name = _text()
    queue = _text()
    starts = serializers.BooleanField(help_text="Whether it has its minimum, or will with no change at all.")
    never = serializers.BooleanField(help_text="Whether it can never run here as written.")
    reasons = ReasonSerializer(many=True)
    place = PlaceSerializer(allow_null=True)
    remedies = RemedySerializer(many=True)
    complete = serializers.BooleanField(help_text="False if the deadline came first. There may be more remedies.")
    snapshot_at = serializers.DateTimeField()


class WhySerializer(ExplanationSerializer):
    expected_start = ExpectedStartSerializer(
        allow_null=True, help_text="Null if it does not wait, or was not asked for."
    )
    outcome = OutcomeSerializer(allow_null=True, help_text="How it ended, or else what last interrupted it.")


class AppliedSerializer(serializers.Serializer[Any]):
    message = _text()
    remedy = RemedySerializer()
    quota_requests = serializers.ListField(child=serializers.IntegerField(), help_text="The ids of those sent.")


class EffectsSerializer(serializers.Serializer[Any]):
    starts = JobRefSerializer(many=True)
    held_back = JobRefSerializer(many=True, help_text="Those that would start without the change, and not with it.")
    evicts = JobRefSerializer(many=True)
    put_off = JobRefSerializer(many=True, help_text="Those whose expected start the reservation puts off.")
    submitted = ExplanationSerializer(many=True)
    verified = serializers.BooleanField(help_text="False if the config has an extender, which is not asked.")
    snapshot_at = serializers.DateTimeField()
