"""Half of the sweep over the schemas of TFDS's catalogue."""

from catalogue.sweep import share_of_the_sweep

TestSweep = share_of_the_sweep(0, 2)
