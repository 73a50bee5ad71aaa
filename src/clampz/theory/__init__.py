"""The Bethe surface, its derivatives and the cycle bound."""
