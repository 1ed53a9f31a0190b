"""Takes a model out of the migration state while its parent is renamed. No table changes.

Django cannot rename a model that another inherits from. The next migration puts it back.
"""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("launcher", "0005_pin_points")]
    run_before = [("queues", "0009_rename_node_checks")]

    operations = [
        migrations.SeparateDatabaseAndState(state_operations=[migrations.DeleteModel("Survey")])
    ]
