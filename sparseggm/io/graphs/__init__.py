"""Graph files, which hold no precisions."""
