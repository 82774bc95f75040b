"""Layers of the proposed models."""
