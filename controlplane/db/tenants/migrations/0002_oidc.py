from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="membership",
            name="from_groups",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name="membership",
            name="role_by_hand",
            field=models.CharField(
                blank=True, choices=[("owner", "Owner"), ("member", "Member")], editable=False, max_length=16
            ),
        ),
        migrations.AddField(
            model_name="tenant",
            name="member_groups",
            field=models.JSONField(blank=True, default=list, editable=False),
        ),
        migrations.AddField(
            model_name="tenant",
            name="owner_groups",
            field=models.JSONField(blank=True, default=list, editable=False),
        ),
    ]
