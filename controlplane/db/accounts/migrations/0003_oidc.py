from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0002_alter_user_role"),
    ]

    operations = [
        migrations.AddField(
            model_name="user",
            name="oidc_groups",
            field=models.JSONField(blank=True, default=list, editable=False, verbose_name="OIDC groups"),
        ),
        migrations.AddField(
            model_name="user",
            name="oidc_issuer",
            field=models.CharField(blank=True, editable=False, max_length=255, verbose_name="OIDC issuer"),
        ),
        migrations.AddField(
            model_name="user",
            name="oidc_subject",
            field=models.CharField(blank=True, editable=False, max_length=255, verbose_name="OIDC subject"),
        ),
        migrations.AddField(
            model_name="user",
            name="role_by_hand",
            field=models.CharField(
                choices=[("admin", "Admin"), ("viewer", "Viewer"), ("none", "Only their tenants")],
                default="none",
                editable=False,
                max_length=16,
            ),
        ),
        migrations.AddConstraint(
            model_name="user",
            constraint=models.UniqueConstraint(
                condition=models.Q(("oidc_subject", ""), _negated=True),
                fields=("oidc_issuer", "oidc_subject"),
                name="one_oidc_user",
            ),
        ),
    ]
