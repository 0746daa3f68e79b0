"""Imports a model with dynamic dimensions, which follow its state's length up to a capacity.

The state's length is one run-time scalar with finitely many values. So whatever follows from it
alone, such as an extent, is held as a table with an entry for each length, and a fact that holds
for the whole table is proved.
"""
