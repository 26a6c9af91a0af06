"""What could fool an evaluation: near-duplicates, shortcuts, and a lack of robustness."""
