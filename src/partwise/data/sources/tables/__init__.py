"""Tables of paths and labels: from a file to cells, to columns with roles, to images."""
