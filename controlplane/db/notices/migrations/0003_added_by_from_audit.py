from typing import Any

from django.db import migrations


def name_authors(apps: Any, _: Any) -> None:
    created = apps.get_model("audit", "AuditEntry").objects.filter(kind="Webhook", action="create").order_by("-at")
    users = apps.get_model("accounts", "User").objects
    for webhook in apps.get_model("notices", "Webhook").objects.all():
        if entry := created.filter(tenant=webhook.tenant_id, name__startswith=f"Webhook {webhook.pk} to ").first():
            # A later account of the same name is someone else's.
            webhook.added_by = users.filter(username=entry.actor, date_joined__lte=entry.at).first()
            webhook.added_by_name = entry.actor
            webhook.save()


class Migration(migrations.Migration):
    dependencies = [("notices", "0002_added_by"), ("audit", "0001_initial")]

    operations = [migrations.RunPython(name_authors, migrations.RunPython.noop)]
