"""Tables, figures and claims, computed from records."""
