"""Places in the source, and what minitir says about them: findings, reports and errors."""
