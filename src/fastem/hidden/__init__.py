"""The hidden part of a model: what chooses the component behind each row."""
