"""What a program says about itself at every level. Only `module` and `clusters` need xDSL."""
