"""Segmentation along a line, and clustering."""
