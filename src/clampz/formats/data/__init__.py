"""Observations to fit or to score: tables of answers, and alignments of sequences."""
