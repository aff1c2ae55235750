"""Races in global memory, by the clocks of `tritonlite.sync`.

Only a race that can change a result is one here. Stores of equal bits do not conflict, nor does a load with
a store of what was there already.
"""
