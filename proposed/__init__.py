"""The two papers' models and ours."""
