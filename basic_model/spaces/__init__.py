"""One class for each kind of Gymnasium space."""
