import datetime

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("core", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Node",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        max_length=64,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[A-Za-z0-9][A-Za-z0-9._-]*\\Z", "Use letters, digits, . _ and -."
                            )
                        ],
                        verbose_name="name",
                    ),
                ),
                (
                    "backend",
                    models.CharField(
                        choices=[("direct", "Direct"), ("slurm", "Slurm")],
                        default="direct",
                        help_text="With Slurm, the name must be exactly the one that Slurm gives the node.",
                        max_length=10,
                        verbose_name="backend",
                    ),
                ),
                (
                    "exclusive",
                    models.BooleanField(
                        default=False,
                        help_text="One allocation at a time.",
                        verbose_name="exclusive",
                    ),
                ),
                (
                    "gpu_model",
                    models.CharField(blank=True, max_length=60, verbose_name="GPU model"),
                ),
                (
                    "vram_gb",
                    models.PositiveIntegerField(
                        default=0,
                        help_text="The size as sold, which is more than the driver reports.",
                        verbose_name="VRAM per GPU (GB)",
                    ),
                ),
                ("cpus", models.PositiveIntegerField(default=0, verbose_name="CPU cores")),
                ("ram_gb", models.PositiveIntegerField(default=0, verbose_name="RAM (GB)")),
                (
                    "storage_gb",
                    models.PositiveIntegerField(
                        default=1000,
                        help_text="The space that allocations may book.",
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="storage (GB)",
                    ),
                ),
                (
                    "enforced_since",
                    models.DateTimeField(editable=False, null=True, verbose_name="enforced since"),
                ),
                (
                    "out_of_service_since",
                    models.DateTimeField(
                        editable=False, null=True, verbose_name="out of service since"
                    ),
                ),
                ("out_of_service_reason", models.TextField(blank=True, editable=False)),
                (
                    "token_hash",
                    models.CharField(blank=True, db_index=True, editable=False, max_length=64),
                ),
                ("is_local", models.BooleanField(default=False, editable=False)),
                (
                    "seen_at",
                    models.DateTimeField(editable=False, null=True, verbose_name="last report"),
                ),
                ("reported_until", models.DateTimeField(editable=False, null=True)),
                (
                    "fault",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("no_library", "The NVIDIA driver's library (NVML) is not installed"),
                            ("no_driver", "The NVIDIA driver is not loaded"),
                            (
                                "version_mismatch",
                                "Driver and library versions differ: reboot the node",
                            ),
                            ("no_gpus", "The driver lists no GPU"),
                            ("hung", "NVML does not answer"),
                            ("gpu_lost", "The driver has lost this GPU"),
                            ("not_supported", "Utilization is not supported (MIG mode?)"),
                            ("other", "NVML reported an error: see the worker's log"),
                        ],
                        editable=False,
                        max_length=20,
                        verbose_name="fault",
                    ),
                ),
                (
                    "hostname",
                    models.CharField(
                        blank=True, editable=False, max_length=255, verbose_name="host name"
                    ),
                ),
                (
                    "driver",
                    models.CharField(
                        blank=True, editable=False, max_length=80, verbose_name="driver"
                    ),
                ),
                ("worker_user", models.CharField(blank=True, editable=False, max_length=255)),
                ("signals_everyone", models.BooleanField(default=False, editable=False)),
            ],
            options={
                "verbose_name": "node",
                "verbose_name_plural": "nodes",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Allocation",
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
                ("is_trial", models.BooleanField(default=False, verbose_name="trial")),
                (
                    "priority",
                    models.CharField(
                        choices=[("P1", "P1"), ("P2", "P2"), ("P3", "P3")],
                        default="P2",
                        max_length=2,
                        verbose_name="priority",
                    ),
                ),
                (
                    "submitted_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="submitted"
                    ),
                ),
                (
                    "queued_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="queued"),
                ),
                ("duration", models.DurationField(verbose_name="continuous time")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("starting", "Starting"),
                            ("active", "Active"),
                            ("paused", "Paused"),
                            ("stopping", "Stopping"),
                            ("ended", "Ended"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=10,
                        verbose_name="state",
                    ),
                ),
                (
                    "end_reason",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("released", "Released"),
                            ("time_limit", "Time limit"),
                            ("underutilization", "Underutilization"),
                            ("maintenance", "Maintenance"),
                            ("node_failure", "Node failure"),
                            ("cancelled", "Cancelled"),
                            ("stopped_by_admin", "Stopped by a sysadmin"),
                        ],
                        max_length=20,
                        verbose_name="end reason",
                    ),
                ),
                ("starts_at", models.DateTimeField(blank=True, null=True, verbose_name="start")),
                ("ends_at", models.DateTimeField(blank=True, null=True, verbose_name="end")),
                ("firm", models.BooleanField(default=False, verbose_name="firm")),
                ("pinned", models.BooleanField(default=False, verbose_name="pinned")),
                ("promised_at", models.DateTimeField(blank=True, null=True)),
                ("wait_reason", models.CharField(blank=True, max_length=20)),
                ("told_start", models.DateTimeField(blank=True, null=True)),
                ("told_nodes", models.TextField(blank=True)),
                ("told_at", models.DateTimeField(blank=True, null=True)),
                (
                    "backend",
                    models.CharField(
                        choices=[("direct", "Direct"), ("slurm", "Slurm")],
                        default="direct",
                        max_length=10,
                    ),
                ),
                ("floating", models.BooleanField(default=False)),
                ("pause_wanted", models.BooleanField(default=False)),
                ("ordered_at", models.DateTimeField(blank=True, null=True)),
                ("stopped_at", models.DateTimeField(blank=True, null=True)),
                (
                    "ended_at",
                    models.DateTimeField(
                        blank=True, db_index=True, null=True, verbose_name="ended"
                    ),
                ),
                ("ran_a_process", models.BooleanField(default=False)),
                ("empty_since", models.DateTimeField(blank=True, null=True)),
                (
                    "exempt_until",
                    models.DateTimeField(blank=True, null=True, verbose_name="exempt until"),
                ),
                ("exempt_throughout", models.BooleanField(default=False)),
                ("judged_from", models.DateTimeField(blank=True, null=True)),
                ("reminded_at", models.DateTimeField(blank=True, null=True)),
                ("notices", models.JSONField(blank=True, default=list)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="allocations",
                        to="core.project",
                        verbose_name="project",
                    ),
                ),
                (
                    "requester",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="allocations",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="requester",
                    ),
                ),
                (
                    "requeued_from",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="requeued_as",
                        to="scheduler_app.allocation",
                    ),
                ),
                (
                    "waits_for",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="scheduler_app.allocation",
                    ),
                ),
                (
                    "assigned_nodes",
                    models.ManyToManyField(blank=True, related_name="+", to="scheduler_app.node"),
                ),
            ],
            options={
                "verbose_name": "allocation",
                "verbose_name_plural": "allocations",
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="SlurmNode",
            fields=[
                (
                    "node",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="slurm",
                        serialize=False,
                        to="scheduler_app.node",
                    ),
                ),
                ("state", models.CharField(max_length=200)),
                ("reason", models.TextField(blank=True)),
                ("usable", models.BooleanField()),
                ("gpus", models.PositiveIntegerField()),
                ("cpus", models.PositiveIntegerField()),
                ("ram_gb", models.PositiveIntegerField()),
                ("partitions", models.JSONField(default=list)),
                ("foreign", models.JSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            name="MaintenanceWindow",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("starts_at", models.DateTimeField(verbose_name="start")),
                ("ends_at", models.DateTimeField(db_index=True, verbose_name="end")),
                (
                    "reason",
                    models.TextField(
                        help_text="Everyone reads it, visitors too.", verbose_name="reason"
                    ),
                ),
                (
                    "cancelled_at",
                    models.DateTimeField(editable=False, null=True, verbose_name="cancelled"),
                ),
                (
                    "told_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                (
                    "affected",
                    models.ManyToManyField(
                        editable=False, related_name="+", to="scheduler_app.allocation"
                    ),
                ),
                (
                    "nodes",
                    models.ManyToManyField(
                        related_name="windows", to="scheduler_app.node", verbose_name="nodes"
                    ),
                ),
            ],
            options={
                "verbose_name": "maintenance window",
                "verbose_name_plural": "maintenance windows",
                "ordering": ["starts_at", "id"],
            },
        ),
        migrations.CreateModel(
            name="Gpu",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uuid", models.CharField(max_length=96, verbose_name="UUID")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("discovered", "Awaiting confirmation"),
                            ("confirmed", "Confirmed"),
                            ("retired", "Retired"),
                        ],
                        default="discovered",
                        max_length=20,
                        verbose_name="status",
                    ),
                ),
                ("index", models.PositiveIntegerField(verbose_name="index")),
                ("name", models.CharField(blank=True, max_length=96, verbose_name="name")),
                ("memory_mib", models.PositiveIntegerField(null=True, verbose_name="memory (MiB)")),
                (
                    "fault",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("no_library", "The NVIDIA driver's library (NVML) is not installed"),
                            ("no_driver", "The NVIDIA driver is not loaded"),
                            (
                                "version_mismatch",
                                "Driver and library versions differ: reboot the node",
                            ),
                            ("no_gpus", "The driver lists no GPU"),
                            ("hung", "NVML does not answer"),
                            ("gpu_lost", "The driver has lost this GPU"),
                            ("not_supported", "Utilization is not supported (MIG mode?)"),
                            ("other", "NVML reported an error: see the worker's log"),
                        ],
                        max_length=20,
                        verbose_name="fault",
                    ),
                ),
                ("processes", models.JSONField(null=True)),
                ("observed_at", models.DateTimeField(null=True)),
                ("busy_since", models.DateTimeField(null=True)),
                (
                    "node",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="gpus",
                        to="scheduler_app.node",
                        verbose_name="node",
                    ),
                ),
            ],
            options={
                "verbose_name": "GPU",
                "verbose_name_plural": "GPUs",
                "ordering": ["node_id", "index", "id"],
            },
        ),
        migrations.CreateModel(
            name="Placement",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("gpus", models.PositiveIntegerField()),
                ("cpus", models.PositiveIntegerField()),
                ("ram_gb", models.PositiveIntegerField()),
                ("storage_gb", models.PositiveIntegerField()),
                (
                    "allocation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="placements",
                        to="scheduler_app.allocation",
                    ),
                ),
                (
                    "node",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="placements",
                        to="scheduler_app.node",
                    ),
                ),
            ],
            options={
                "ordering": ["node_id"],
            },
        ),
        migrations.CreateModel(
            name="Reservation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=64, unique=True)),
                ("ours", models.BooleanField(default=False)),
                ("starts_at", models.DateTimeField(db_index=True, null=True)),
                ("ends_at", models.DateTimeField(null=True)),
                ("nodes", models.JSONField(default=list)),
                ("agreed", models.TextField(blank=True)),
                ("agreed_start", models.DateTimeField(null=True)),
                ("jobs_until", models.DateTimeField(null=True)),
                ("problem", models.TextField(blank=True)),
                ("problem_since", models.DateTimeField(null=True)),
                ("problem_told", models.BooleanField(default=False)),
                (
                    "allocation",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="scheduler_app.allocation",
                    ),
                ),
                (
                    "window",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="scheduler_app.maintenancewindow",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SlurmController",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tried_at", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
                ("observed_at", models.DateTimeField(null=True)),
                ("settings", models.JSONField(default=dict)),
                ("settings_at", models.DateTimeField(null=True)),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("id", 1)), name="one_slurm_controller"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="SlurmJob",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.CharField(max_length=20)),
                ("label", models.TextField()),
                ("name", models.CharField(max_length=200)),
                ("user", models.CharField(max_length=255)),
                ("state", models.CharField(max_length=40)),
                ("reason", models.CharField(blank=True, max_length=200)),
                ("gpus_by_node", models.JSONField(null=True)),
                ("beyond_booking", models.BooleanField(default=False)),
                ("submitted_at", models.DateTimeField(null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("ends_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(db_index=True, null=True)),
                (
                    "allocation",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="jobs",
                        to="scheduler_app.allocation",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Wait",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("until", models.DateTimeField(db_index=True)),
                ("lifted_at", models.DateTimeField(null=True)),
                (
                    "allocation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="wait",
                        to="scheduler_app.allocation",
                    ),
                ),
                (
                    "person",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="waits",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Extension",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "asked_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="asked for"
                    ),
                ),
                ("duration", models.DurationField(verbose_name="extra time")),
                ("justification", models.TextField(verbose_name="technical justification")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("granted", "Granted"),
                            ("denied", "Denied"),
                            ("lapsed", "Lapsed"),
                        ],
                        default="pending",
                        max_length=10,
                        verbose_name="state",
                    ),
                ),
                (
                    "granted",
                    models.DurationField(blank=True, null=True, verbose_name="time granted"),
                ),
                ("decided_at", models.DateTimeField(blank=True, null=True, verbose_name="decided")),
                ("reason", models.TextField(blank=True, verbose_name="reason")),
                (
                    "allocation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="extensions",
                        to="scheduler_app.allocation",
                        verbose_name="allocation",
                    ),
                ),
                (
                    "asked_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="asked for by",
                    ),
                ),
                (
                    "decided_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="decided by",
                    ),
                ),
            ],
            options={
                "verbose_name": "extension",
                "verbose_name_plural": "extensions",
                "ordering": ["-id"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("state", "pending")),
                        fields=("allocation",),
                        name="one_pending_extension",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Holding",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("released_at", models.DateTimeField(db_index=True, null=True)),
                (
                    "allocation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="holdings",
                        to="scheduler_app.allocation",
                    ),
                ),
                (
                    "gpu",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="holdings",
                        to="scheduler_app.gpu",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("released_at", None)),
                        fields=("gpu",),
                        name="one_live_holder_per_gpu",
                    )
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="maintenancewindow",
            constraint=models.CheckConstraint(
                condition=models.Q(("ends_at__gte", models.F("starts_at"))), name="window_in_order"
            ),
        ),
        migrations.AddConstraint(
            model_name="gpu",
            constraint=models.UniqueConstraint(
                fields=("node", "uuid"), name="one_row_per_gpu_and_node"
            ),
        ),
        migrations.AddConstraint(
            model_name="gpu",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status", "confirmed")),
                fields=("uuid",),
                name="gpu_confirmed_on_one_node",
            ),
        ),
        migrations.AddConstraint(
            model_name="allocation",
            constraint=models.CheckConstraint(
                condition=models.Q(("duration__gt", datetime.timedelta(0)), ("gpus__gte", 1)),
                name="allocation_asks_something",
            ),
        ),
        migrations.AddConstraint(
            model_name="allocation",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("state__in", ("active", "paused", "stopping")), _negated=True),
                    models.Q(("ends_at__isnull", False), ("starts_at__isnull", False)),
                    _connector="OR",
                ),
                name="holder_has_a_slot",
            ),
        ),
        migrations.AddConstraint(
            model_name="allocation",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("state", "ended"), _negated=True),
                    models.Q(
                        ("ended_at__isnull", False), models.Q(("end_reason", ""), _negated=True)
                    ),
                    _connector="OR",
                ),
                name="end_has_a_time_and_reason",
            ),
        ),
        migrations.AddConstraint(
            model_name="placement",
            constraint=models.UniqueConstraint(
                fields=("allocation", "node"), name="one_placement_per_node"
            ),
        ),
    ]
