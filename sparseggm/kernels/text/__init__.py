"""Numbers from and to text."""
