"""What keeps the model bill down: budgets, and the leads to verdicts that can be reused."""
