"""One module or package for each page. Each exports `show_page(explorer)` and imports no other view."""
