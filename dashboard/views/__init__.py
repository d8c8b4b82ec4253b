"""One module for each page. The mathematics and the figures come from the library."""
