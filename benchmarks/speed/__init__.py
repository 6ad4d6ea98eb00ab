"""How fast minitir is."""
