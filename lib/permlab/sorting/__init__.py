"""The sorting embedding of Balan, Haghani and Singh (arXiv 2203.07546), and its Lipschitz constants."""
