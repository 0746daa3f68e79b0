"""What every level needs, by subject. Nothing here knows about models."""
