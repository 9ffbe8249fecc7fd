"""A test file to a Plan and back, and edits that leave the rest of a person's file alone."""
