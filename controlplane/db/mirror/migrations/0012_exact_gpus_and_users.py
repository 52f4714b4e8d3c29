from django.apps.registry import Apps
from django.db import migrations, models


def from_whole_gpus(apps: Apps, _: object) -> None:
    """Pages are then right before the scheduler has written each row again."""
    states = ("", "_allocated", "_free", "_tainted", "_unavailable")
    nodes = {f"thousandths{state}": models.F(f"gpus{state}") * 1000 for state in states}
    apps.get_model("mirror", "Node").objects.update(**nodes)
    apps.get_model("mirror", "Job").objects.filter(gpus_held__gt=0).update(thousandths=models.F("gpus_held") * 1000)
    apps.get_model("mirror", "Pod").objects.filter(gpus__gt=0).update(thousandths=models.F("gpus") * 1000)


class Migration(migrations.Migration):
    dependencies = [
        ("mirror", "0011_pod_reason"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="by_model",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="job",
            name="thousandths",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="job",
            name="user",
            field=models.TextField(blank=True, db_default="", db_index=True, default=""),
        ),
        migrations.AddField(
            model_name="node",
            name="thousandths",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="node",
            name="thousandths_allocated",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="node",
            name="thousandths_free",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="node",
            name="thousandths_tainted",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="node",
            name="thousandths_unavailable",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="pod",
            name="gpu_model",
            field=models.TextField(blank=True, db_default="", default="", verbose_name="GPU model"),
        ),
        migrations.AddField(
            model_name="pod",
            name="thousandths",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="queue",
            name="by_model",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="queue",
            name="exactly",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="queue",
            name="user_capability",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.RunPython(from_whole_gpus, migrations.RunPython.noop),
    ]
