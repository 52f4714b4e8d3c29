from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mirror", "0005_job_drain"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="waits",
            field=models.JSONField(default=dict),
        ),
    ]
