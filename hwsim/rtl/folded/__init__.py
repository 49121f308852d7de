"""The folded architecture: units share their arithmetic over a static schedule.

`plan` decides everything as plain data, in the order `jobs`, `schedule`, `storage`, with `patterns` for the
lists that they give. `core` builds a plan from `control`, `memories` and `lane`, and the estimate counts it.
"""
