"""What passes know of the back ends: their declarations, and whether those are certified."""
