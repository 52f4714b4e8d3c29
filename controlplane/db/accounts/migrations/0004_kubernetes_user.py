from django.db import migrations, models

import controlplane.db.accounts.models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_oidc"),
    ]

    operations = [
        migrations.AddField(
            model_name="user",
            name="kubernetes_user",
            field=models.CharField(
                blank=True,
                db_default="",
                default="",
                help_text="As “kubectl auth whoami” prints it. Its jobs then count as this person's.",
                max_length=253,
                validators=[controlplane.db.accounts.models.validate_kubernetes_user],
                verbose_name="Kubernetes user",
            ),
        ),
        migrations.AddConstraint(
            model_name="user",
            constraint=models.UniqueConstraint(
                condition=models.Q(("kubernetes_user", ""), _negated=True),
                fields=("kubernetes_user",),
                name="one_kubernetes_user",
                violation_error_message="Another account is linked to this Kubernetes user.",
            ),
        ),
    ]
