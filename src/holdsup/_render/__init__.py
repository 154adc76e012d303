"""A report as words, tables, figures and pages."""
