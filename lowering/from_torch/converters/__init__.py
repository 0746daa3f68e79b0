"""One module for each family of operators. Importing it fills the table of converters."""
