"""Ways to see a descent: tables, figures, animations, workbooks and the page."""
