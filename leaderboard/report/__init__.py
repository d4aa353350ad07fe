"""Figures as people read them: in pages, terminals, spreadsheets and papers."""
