"""What clips hold and what they count for: checks on truth and forecasts, roles, and baselines."""
