"""What plugins implement and what they may ask for."""
