"""The methods that `structure.ordering` chooses among."""
