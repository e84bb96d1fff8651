import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("core", "0001_initial"),
        ("scheduler_app", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Watch",
            fields=[
                (
                    "allocation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="scheduler_app.allocation",
                    ),
                ),
                ("cursor", models.DateTimeField()),
                ("state", models.JSONField(null=True)),
                ("judged_from", models.DateTimeField()),
                ("regime", models.TextField()),
                ("checked_at", models.DateTimeField()),
                ("blind", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Credit",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "allocation",
                        "minute",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("minute", models.DateTimeField()),
                ("utilization", models.FloatField(null=True)),
                ("memory_mib", models.PositiveIntegerField(null=True)),
                (
                    "allocation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="credits",
                        to="scheduler_app.allocation",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Reading",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "gpu",
                        "minute",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("minute", models.DateTimeField()),
                ("utilization", models.FloatField(null=True)),
                ("samples", models.PositiveSmallIntegerField(default=0)),
                ("memory_mib", models.PositiveIntegerField(null=True)),
                ("power_w", models.FloatField(null=True)),
                (
                    "gpu",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="readings",
                        to="scheduler_app.gpu",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="IdleWarning",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("issued_at", models.DateTimeField(verbose_name="issued")),
                ("average", models.FloatField(verbose_name="average utilization (%)")),
                ("idle_for", models.DurationField(verbose_name="idle for")),
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("terminate", "Terminate"),
                            ("pause", "Pause"),
                            ("warn_only", "Warn only"),
                        ],
                        max_length=20,
                        verbose_name="action announced",
                    ),
                ),
                ("acknowledged_at", models.DateTimeField(null=True, verbose_name="acknowledged")),
                ("unsent_reported", models.BooleanField(default=False)),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("open", "In force"),
                            ("corrected", "Corrected"),
                            ("lapsed", "Lapsed for lack of readings"),
                            ("terminated", "Terminated"),
                            ("paused", "Paused"),
                            ("exempted", "Exempted"),
                            ("restarted", "Dropped, as the rules changed"),
                            ("ended", "The allocation ended"),
                        ],
                        default="open",
                        max_length=20,
                        verbose_name="outcome",
                    ),
                ),
                ("closed_at", models.DateTimeField(null=True, verbose_name="closed")),
                (
                    "acknowledged_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="acknowledged by",
                    ),
                ),
                (
                    "allocation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="warnings",
                        to="scheduler_app.allocation",
                        verbose_name="allocation",
                    ),
                ),
                ("mails", models.ManyToManyField(related_name="+", to="core.mail")),
            ],
            options={
                "verbose_name": "warning",
                "verbose_name_plural": "warnings",
                "ordering": ["-id"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("outcome", "open")),
                        fields=("allocation",),
                        name="one_open_warning",
                    )
                ],
            },
        ),
    ]
