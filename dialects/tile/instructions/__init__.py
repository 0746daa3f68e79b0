"""Instructions: their record, the nests that they mean, and the op that they become."""
