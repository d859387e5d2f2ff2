"""What is stepped, behind one batched interface."""
