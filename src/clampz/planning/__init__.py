"""What `solve` does: choose methods and spend the budget."""
