"""Finding credentials in text, by format, by syntax and by the label next to them."""
