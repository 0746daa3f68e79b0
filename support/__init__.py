"""What every level needs: errors, element types, weights, devices and the corrections to xDSL."""
