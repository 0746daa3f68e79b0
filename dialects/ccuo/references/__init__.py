"""The longer references, in plain NumPy. No decomposition or kernel may use what is here."""
