"""Saving and loading: the file format, and the base classes of the objects that it holds."""
