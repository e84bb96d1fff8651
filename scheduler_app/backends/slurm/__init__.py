"""The Slurm backend: one reservation for each firm slot.

`backend` answers the lifecycle from stored rows. `reconcile` is the only part that calls Slurm.
"""
