from typing import Any

from django.db import migrations, models

_COPIED = ("namespace", "user", "queue", "gpus")
_READ = (*_COPIED, "key", "name", "known_as", "started_at", "ended_at")


def from_mirror(apps: Any, _: Any) -> None:
    """The latest jobs that succeeded. A queued job's unit is passed over, since its PodGroup stands for it."""
    jobs = apps.get_model("mirror", "Job").objects.filter(kind__in=("Job", "PodGroup"), state="succeeded")
    latest = jobs.filter(ended_at__gt=models.F("started_at")).order_by("-ended_at").values(*_READ)[:20_000]
    run = apps.get_model("usage", "JobRun")
    run.objects.bulk_create(
        run(
            uid=job["key"],
            ended=job["ended_at"].timestamp(),
            outcome="succeeded",
            name=job["known_as"] or job["name"],
            seconds=(job["ended_at"] - job["started_at"]).total_seconds(),
            **{column: job[column] for column in _COPIED},
        )
        for job in reversed(list(latest))
    )


class Migration(migrations.Migration):
    dependencies = [
        ("mirror", "0012_exact_gpus_and_users"),
        ("usage", "0004_thousandths_and_users"),
    ]

    operations = [
        migrations.CreateModel(
            name="JobRun",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("uid", models.TextField(unique=True)),
                ("ended", models.FloatField(db_index=True)),
                ("outcome", models.TextField()),
                ("namespace", models.TextField()),
                ("user", models.TextField(blank=True)),
                ("queue", models.TextField()),
                ("name", models.TextField()),
                ("gpus", models.BigIntegerField()),
                ("limit", models.FloatField(null=True)),
                ("seconds", models.FloatField()),
            ],
        ),
        migrations.RunPython(from_mirror, migrations.RunPython.noop),
    ]
