"""Tools for IR of any dialect: types, locations, attributes, weights and rewriting."""
