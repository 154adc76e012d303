"""Reports as self-contained HTML pages, and the store as a static site."""
