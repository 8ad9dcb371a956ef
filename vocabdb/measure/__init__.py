"""Figures about one model."""
