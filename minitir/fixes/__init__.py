"""Turns the fix requests of findings into edits of the author's text.

`planning` has a fixer for each kind of request. A fixer reads the IR to decide, and the syntax tree (`document`) to
write. `rounds` applies fixes and checks the result again.
"""
