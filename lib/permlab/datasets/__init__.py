"""Generators and readers of data, and the tasks declared on them."""
