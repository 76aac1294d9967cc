"""Turn a folder of labelled images into a classifier that shows its reasons."""
