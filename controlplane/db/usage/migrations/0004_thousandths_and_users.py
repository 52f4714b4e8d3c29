from django.db import migrations, models


def _user() -> models.TextField:
    return models.TextField(blank=True, db_default="", default="")


class Migration(migrations.Migration):
    dependencies = [("usage", "0003_frozen_days")]

    operations = [
        migrations.RenameField("podrun", "gpus", "thousandths"),
        migrations.AlterField("podrun", "thousandths", models.BigIntegerField(verbose_name="thousandths of a GPU")),
        migrations.RenameField("dayusage", "gpu_seconds", "gpu_ms"),
        migrations.RenameField("dayusage", "estimated_seconds", "estimated_ms"),
        *(migrations.AddField(model, "user", _user()) for model in ("podrun", "jobwait", "dayusage", "ledgeraccount")),
        migrations.RemoveConstraint("ledgeraccount", "one_account_each"),
        migrations.AddConstraint(
            "ledgeraccount", models.UniqueConstraint(fields=("queue", "namespace", "user"), name="one_account_a_user")
        ),
        migrations.RunSQL(
            [
                "UPDATE usage_podrun SET thousandths = thousandths * 1000",
                "UPDATE usage_dayusage SET gpu_ms = gpu_ms * 1000, estimated_ms = estimated_ms * 1000",
            ]
        ),
    ]
