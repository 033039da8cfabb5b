"""The public functions: they check their arguments and build a form."""
