"""Renames models. Their tables keep their names."""

from django.db import migrations

NAMES = {
    "Call": "SlurmCall",
    "Coverage": "HistoryCoverage",
    "Excerpt": "OutputChunk",
    "Report": "JobDetails",
    "Source": "SourceStatus",
    "Term": "SearchTerm",
    "Wait": "JobDependency",
}


class Migration(migrations.Migration):
    dependencies = [("queues", "0009_rename_node_checks")]

    operations = [
        *(migrations.AlterModelTable(old, f"queues_{old.lower()}") for old in NAMES),
        *(migrations.RenameModel(old, new) for old, new in NAMES.items()),
    ]
