from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mirror", "0004_hypernodes_and_holders"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="drain",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="job",
            name="drain_state",
            field=models.TextField(blank=True, db_index=True, default=""),
        ),
    ]
