"""The node compactor: it taints surplus nodes, so that they empty and go.

`planning.plan` is pure, and rests on `snapshot`, `memory`, `pending`, `packing` and `tainting`.
`service.run` is the loop around it.
"""
