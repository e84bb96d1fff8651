from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0011_directory"),
    ]

    operations = [
        migrations.AddField(
            model_name="historicalpolicy",
            name="fair_turns",
            field=models.BooleanField(
                default=True,
                help_text="If this is off, equals in priority and flexibility go in order of submission.",
                verbose_name="projects take turns in the queue",
            ),
        ),
        migrations.AddField(
            model_name="policy",
            name="fair_turns",
            field=models.BooleanField(
                default=True,
                help_text="If this is off, equals in priority and flexibility go in order of submission.",
                verbose_name="projects take turns in the queue",
            ),
        ),
    ]
