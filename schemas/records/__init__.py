"""A submission, the record that it becomes, and the outcome that it gets."""
