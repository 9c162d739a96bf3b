"""The tasks of a Job."""
