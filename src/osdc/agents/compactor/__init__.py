"""The node compactor: it closes surplus nodes to new pods, so that they empty and go.

`planning.plan` is pure, and rests on `snapshot`, `memory`, `pending`, `packing` and `closing`.
`service.run` is the loop around it.
"""
