"""What every destination shares that has no open transaction: a head, staged rows and one commit.

A destination implements `PackageStore`, and `PackageTable` makes a `DestinationTable` of it.
"""
