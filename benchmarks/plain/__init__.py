"""The plain benchmark. `catalog` lists its measures, and each kind of measure has a file.

A measure is a function of a `Case`. It checks that its sides deliver the same thing, and yields
either finished rows or comparisons, which are then timed together with the workload's others.
"""
