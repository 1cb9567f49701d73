"""The training loop, the Run that it returns, and evaluation."""
