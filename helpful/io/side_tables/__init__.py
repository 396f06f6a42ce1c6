"""Tables of users, items and check-ins that are joined to reviews."""
