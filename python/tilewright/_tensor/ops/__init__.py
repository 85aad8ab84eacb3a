"""The ops, with one module for each area. A negative dimension counts from the end."""
