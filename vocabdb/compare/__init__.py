"""Comparing models by bytes, whatever their formats."""
