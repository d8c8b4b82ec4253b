"""The models of the atlas and their inputs, with one file for each library."""
