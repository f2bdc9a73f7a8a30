"""Lists a landing folder, and hashes and verifies what changed. It changes no delivery's record."""
