"""The multipliers of the user's own constraints. No status or bound rests on them."""
