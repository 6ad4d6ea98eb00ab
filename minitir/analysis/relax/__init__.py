"""The checks behind the Relax rules, which load only for a Relax function."""
