from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("usage", "0002_day_usage")]

    operations = [
        migrations.AddField(
            model_name="coverage", name="frozen_until", field=models.BigIntegerField(db_default=0, default=0)
        ),
    ]
