"""Results as people see them: tables, pages, plots and traces."""
