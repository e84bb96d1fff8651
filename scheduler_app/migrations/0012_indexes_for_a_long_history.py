from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("scheduler_app", "0011_fair_turns"),
    ]

    operations = [
        migrations.AlterField(
            model_name="holding",
            name="given_back_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AlterField(
            model_name="holding",
            name="stops_marked_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddIndex(
            model_name="holding",
            index=models.Index(fields=["gpu", "released_at"], name="holding_by_release"),
        ),
        migrations.AddIndex(
            model_name="holding",
            index=models.Index(fields=["gpu", "stops_marked_until"], name="holding_by_watch"),
        ),
        migrations.AddIndex(
            model_name="holding",
            index=models.Index(
                condition=models.Q(("given_back_at__isnull", False)),
                fields=["given_back_at"],
                name="holding_given_back",
            ),
        ),
    ]
