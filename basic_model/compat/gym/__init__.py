"""The API of Gym up to 0.21, over Gymnasium."""
