"""Takes one sentence through a model so that nothing in it is lost."""
