"""What `python -m jaxinterp` checks and times."""
