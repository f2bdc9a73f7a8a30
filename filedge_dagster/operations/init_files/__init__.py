"""What `init` proposes for a folder of data files."""
