"""Maps kernels onto an overlay, and joins their launches into one runtime sequence."""
