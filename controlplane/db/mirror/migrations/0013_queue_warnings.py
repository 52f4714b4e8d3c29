from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mirror", "0012_exact_gpus_and_users"),
    ]

    operations = [
        migrations.AddField(
            model_name="queue",
            name="warnings",
            field=models.JSONField(db_default=[], default=list),
        ),
    ]
