"""Results as plotly figures, in one theme. Positions and nodes are counted from 1 in a figure."""
