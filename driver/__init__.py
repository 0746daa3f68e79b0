"""Reading sources, running pipelines and linking the result into a model."""
