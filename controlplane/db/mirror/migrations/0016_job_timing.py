from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mirror", "0015_reservations"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="timing",
            field=models.JSONField(db_default={}, default=dict),
        ),
    ]
