"""Choosing chains, running them under one clock, solving again, and explaining."""
