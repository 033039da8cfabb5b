"""Descriptions of a lookup, and pure mathematics."""
