"""Where products are kept, and in what form."""
