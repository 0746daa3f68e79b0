"""xDSL's parser, printer, verifier and pattern driver, corrected."""
