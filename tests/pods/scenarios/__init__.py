"""Scenarios for pods that others make. Each public function is one, and gets a Scene."""
