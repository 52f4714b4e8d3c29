from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Drain",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.TextField()),
                ("group", models.TextField()),
                ("namespace", models.TextField(db_index=True)),
                ("name", models.TextField()),
                ("kind", models.TextField()),
                ("title", models.TextField()),
                ("tenant", models.TextField(blank=True, db_index=True)),
                ("queue", models.TextField(blank=True)),
                ("domain", models.TextField()),
                ("nodes", models.BigIntegerField(null=True)),
                ("gpus", models.BigIntegerField(null=True, verbose_name="GPUs evicted")),
                ("pods", models.BigIntegerField(null=True, verbose_name="pods evicted")),
                ("victims", models.JSONField(default=list)),
                ("started_at", models.DateTimeField(db_index=True, verbose_name="started")),
                ("ended_at", models.DateTimeField(null=True, verbose_name="ended")),
                (
                    "outcome",
                    models.TextField(
                        choices=[
                            ("under-way", "Under Way"),
                            ("completed", "Completed"),
                            ("timed-out", "Timed Out"),
                            ("cancelled", "Cancelled"),
                            ("released", "Released"),
                        ],
                        db_index=True,
                        default="under-way",
                    ),
                ),
                ("message", models.TextField(blank=True)),
            ],
            options={
                "ordering": ["-started_at", "-pk"],
                "constraints": [models.UniqueConstraint(fields=("uid", "started_at"), name="one_drain_at_a_time")],
            },
        ),
    ]
