"""A sparse factor, corrected for constraints, flat directions and dense rows."""
