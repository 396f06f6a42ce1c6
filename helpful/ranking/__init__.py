"""From scores and votes to each item's page."""
