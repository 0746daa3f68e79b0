"""The results that `tegula tune` leaves, and the pass that uses them."""
