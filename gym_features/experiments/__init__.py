"""Training, evaluation, comparisons and the reproductions."""
