"""Which variable to clamp, and what to do with the branches."""
