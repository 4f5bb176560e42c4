"""The report: findings in plain words, figures, tables, and the page that holds them."""
