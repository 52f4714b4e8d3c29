from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mirror", "0016_job_timing"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="expected_start",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="forecast",
            field=models.JSONField(db_default={}, default=dict),
        ),
    ]
