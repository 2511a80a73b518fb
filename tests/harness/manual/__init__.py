"""What the tests of the manual share."""
