"""Bethe, TRW and mean field."""
