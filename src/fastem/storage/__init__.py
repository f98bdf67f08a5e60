"""Files that fastem writes, and the objects that can be in them."""
