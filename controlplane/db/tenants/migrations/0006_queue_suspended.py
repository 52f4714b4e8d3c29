from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0005_kubectl_and_ipc_lock"),
    ]

    operations = [
        migrations.AddField(
            model_name="tenant",
            name="queue_suspended",
            field=models.BooleanField(
                default=False,
                help_text="Its jobs that are created suspended wait for its quota, and are then resumed.",
                verbose_name="queue suspended jobs",
            ),
        ),
    ]
