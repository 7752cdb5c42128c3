"""Many jobs from one manifest, in local processes or on a cluster."""
