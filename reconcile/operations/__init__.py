"""What an operator asks of the ledger or tells it: effects, budgets, reports and recovery."""
