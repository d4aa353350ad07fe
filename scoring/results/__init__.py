"""From statistics to figures: what each metric is, its sums, and its intervals."""
