"""Reads the .proto files, and describes what they define in other languages."""
