"""Criteria: one module for each target type. `base` is their interface, and `dispatch` selects one."""
