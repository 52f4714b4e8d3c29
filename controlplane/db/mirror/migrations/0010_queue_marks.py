from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("mirror", "0009_job_indexes")]

    operations = [migrations.AddField(model_name="queue", name="marks", field=models.JSONField(default=dict))]
