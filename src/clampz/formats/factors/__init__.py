"""Files that list a model's factors: UAI's tables, libDAI's, and the clauses of DIMACS."""
