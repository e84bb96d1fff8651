from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("scheduler_app", "0010_watching"),
    ]

    operations = [
        migrations.AddField(
            model_name="allocation",
            name="place",
            field=models.PositiveIntegerField(blank=True, editable=False, null=True),
        ),
        migrations.AddField(
            model_name="wait",
            name="idle_since",
            field=models.DateTimeField(null=True),
        ),
    ]
