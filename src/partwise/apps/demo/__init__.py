"""`partwise demo`: the whole job, on data that need no download."""
