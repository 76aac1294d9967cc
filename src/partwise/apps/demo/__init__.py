"""`partwise demo`: the whole job, on images that it makes or unpacks itself."""
