"""Witnesses and the checker. Nothing here solves, reads forms or transforms."""
