"""The portal's status: doctor's checks, the admin's home, /healthz, /metrics and the digest."""
