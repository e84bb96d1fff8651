import uuid

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import requests_app.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("core", "0001_initial"),
        ("scheduler_app", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="GpuRequest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "gpu_model",
                    models.CharField(blank=True, max_length=60, verbose_name="GPU model"),
                ),
                (
                    "min_vram_gb",
                    models.PositiveIntegerField(
                        blank=True, null=True, verbose_name="minimum VRAM per GPU (GB)"
                    ),
                ),
                (
                    "cpus",
                    models.PositiveIntegerField(
                        blank=True,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="CPU cores",
                    ),
                ),
                (
                    "ram_gb",
                    models.PositiveIntegerField(
                        blank=True,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="RAM (GB)",
                    ),
                ),
                (
                    "storage_gb",
                    models.PositiveIntegerField(blank=True, null=True, verbose_name="storage (GB)"),
                ),
                (
                    "gpus",
                    models.PositiveIntegerField(
                        default=1,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="number of GPUs",
                    ),
                ),
                (
                    "earliest_start",
                    models.DateTimeField(blank=True, null=True, verbose_name="earliest start"),
                ),
                ("deadline", models.DateTimeField(blank=True, null=True, verbose_name="deadline")),
                (
                    "start_sooner",
                    models.BooleanField(
                        default=True, verbose_name="start sooner if hardware frees up"
                    ),
                ),
                ("nights", models.BooleanField(default=False, verbose_name="can start at night")),
                (
                    "weekends",
                    models.BooleanField(default=False, verbose_name="can start at weekends"),
                ),
                (
                    "holidays",
                    models.BooleanField(default=False, verbose_name="can start on public holidays"),
                ),
                ("title", models.CharField(max_length=200, verbose_name="title")),
                ("objective", models.TextField(blank=True, verbose_name="objective")),
                (
                    "hardware_justification",
                    models.TextField(blank=True, verbose_name="why this hardware"),
                ),
                (
                    "hours",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        max_digits=6,
                        null=True,
                        verbose_name="continuous time (hours)",
                    ),
                ),
                (
                    "method",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("full", "Full fine-tuning"),
                            ("lora", "PEFT: LoRA"),
                            ("qlora", "PEFT: QLoRA"),
                            ("pretraining", "Pre-training"),
                            ("inference", "Inference"),
                            ("other", "Other"),
                        ],
                        max_length=20,
                        verbose_name="method",
                    ),
                ),
                (
                    "model_name",
                    models.CharField(blank=True, max_length=200, verbose_name="model name"),
                ),
                (
                    "parameters_b",
                    models.DecimalField(
                        blank=True,
                        decimal_places=3,
                        max_digits=8,
                        null=True,
                        verbose_name="parameters (billions)",
                    ),
                ),
                (
                    "evidence",
                    models.TextField(blank=True, verbose_name="evidence that PEFT is not enough"),
                ),
                ("evidence_links", models.TextField(blank=True, verbose_name="links to evidence")),
                (
                    "code_tested",
                    models.BooleanField(
                        default=False, verbose_name="the code was tested and optimized"
                    ),
                ),
                ("proof_of_concept", models.TextField(blank=True, verbose_name="proof of concept")),
                (
                    "repository",
                    models.CharField(blank=True, max_length=300, verbose_name="repository"),
                ),
                ("commit", models.CharField(blank=True, max_length=100, verbose_name="commit")),
                (
                    "environment",
                    models.CharField(
                        blank=True, max_length=300, verbose_name="environment or image"
                    ),
                ),
                (
                    "data_version",
                    models.CharField(blank=True, max_length=300, verbose_name="data version"),
                ),
                ("launch_command", models.TextField(blank=True, verbose_name="launch command")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("draft", "Draft"),
                            ("awaiting_pi", "Awaiting the PI"),
                            ("submitted", "Submitted"),
                            ("in_review", "In review"),
                            ("changes_requested", "Changes requested"),
                            ("trial", "On trial"),
                            ("approved", "Approved"),
                            ("rejected", "Rejected"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        db_index=True,
                        default="draft",
                        max_length=20,
                        verbose_name="state",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="created"),
                ),
                (
                    "submitted_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="submitted"),
                ),
                ("remind_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                ("revision", models.PositiveIntegerField(default=0)),
                (
                    "priority",
                    models.CharField(
                        blank=True,
                        choices=[("P1", "P1"), ("P2", "P2"), ("P3", "P3")],
                        max_length=2,
                        verbose_name="priority",
                    ),
                ),
                (
                    "pinned_start",
                    models.DateTimeField(blank=True, null=True, verbose_name="pinned start"),
                ),
                (
                    "approved_hours",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        max_digits=6,
                        null=True,
                        verbose_name="hours approved",
                    ),
                ),
                (
                    "exempt",
                    models.BooleanField(default=False, verbose_name="exempt from the idle rule"),
                ),
                (
                    "evidence_required",
                    models.BooleanField(
                        default=False, verbose_name="require evidence for the method"
                    ),
                ),
                ("review_note", models.TextField(blank=True, verbose_name="note to the team")),
                ("approved_automatically", models.BooleanField(default=False)),
                (
                    "allocations",
                    models.ManyToManyField(
                        blank=True, related_name="+", to="scheduler_app.allocation"
                    ),
                ),
                (
                    "node",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="scheduler_app.node",
                        verbose_name="node",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="requests",
                        to="core.project",
                        verbose_name="project",
                    ),
                ),
                (
                    "requester",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="requests",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="requester",
                    ),
                ),
            ],
            options={
                "verbose_name": "request",
                "verbose_name_plural": "requests",
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Attachment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("file", models.FileField(upload_to=requests_app.models.unguessable_name)),
                ("name", models.CharField(max_length=255, verbose_name="name")),
                ("size", models.PositiveBigIntegerField()),
                (
                    "request",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="attachments",
                        to="requests_app.gpurequest",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Meeting",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uid", models.UUIDField(default=uuid.uuid4, editable=False)),
                ("sequence", models.PositiveIntegerField(default=0)),
                ("starts_at", models.DateTimeField(verbose_name="start")),
                (
                    "minutes",
                    models.PositiveIntegerField(default=30, verbose_name="length (minutes)"),
                ),
                (
                    "place",
                    models.CharField(blank=True, max_length=300, verbose_name="place or link"),
                ),
                ("cancelled", models.BooleanField(default=False)),
                ("notes", models.TextField(blank=True, verbose_name="notes")),
                (
                    "organizer",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "request",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="meetings",
                        to="requests_app.gpurequest",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.AddConstraint(
            model_name="gpurequest",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("gpus__gte", 1), models.Q(("hours", None), ("hours__gt", 0), _connector="OR")
                ),
                name="request_asks_something",
            ),
        ),
    ]
