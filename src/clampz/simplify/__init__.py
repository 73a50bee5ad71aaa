"""Evidence, zeros, components, and the way back to the input's variables."""
