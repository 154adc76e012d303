"""A module for each command: read the options, call the layers below, save the report."""
