from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("tenants", "0002_oidc")]

    operations = [
        migrations.CreateModel(
            name="RestoredQueue",
            fields=[("key", models.TextField(primary_key=True, serialize=False)), ("manifest", models.JSONField())],
        )
    ]
