"""What the results mean for a decision. A verdict is made here once, and shown elsewhere."""
