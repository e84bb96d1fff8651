"""An allocation's reservation and jobs, as the API shows them."""

from rest_framework import serializers

from scheduler_app.backends.slurm.summary import MOST_JOBS
from scheduler_app.models import SlurmJob


class SlurmJobSerializer(serializers.ModelSerializer):
    id = serializers.CharField(source="label", help_text="As squeue shows it: 11, 11_1, 11_[2-9].")
    gpus = serializers.IntegerField(allow_null=True, help_text="Null until it is seen to run.")

    class Meta:
        model = SlurmJob
        fields = [
            *["id", "name", "user", "state", "reason", "gpus", "beyond_booking"],
            *["submitted_at", "started_at", "ends_at"],
        ]


class SlurmSerializer(serializers.Serializer):
    reservation = serializers.CharField()
    reserved = serializers.BooleanField(help_text="Slurm was seen to hold it.")
    problem = serializers.CharField(help_text="Why it is not as planned, in Slurm's words.")
    observed_at = serializers.DateTimeField(allow_null=True)
    stale = serializers.BooleanField()
    sbatch = serializers.CharField(help_text="Empty unless a job can be submitted.")
    jobs = SlurmJobSerializer(many=True, help_text=f"Up to {MOST_JOBS}, the unfinished first.")
    job_count = serializers.IntegerField()
