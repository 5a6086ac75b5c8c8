"""The rules, causes before their consequences. A new one is a function and a line here."""

RULES = ()
