"""The command processor, and the registers that it and control packets write."""
