"""A discrete-event model of ARC, the scheduler, Karpenter and the compactor."""
